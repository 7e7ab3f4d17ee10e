/* The types of the numbers in memory. */
#ifndef CEDE_CLI_CAPTURE_ELEMENTS_H
#define CEDE_CLI_CAPTURE_ELEMENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cede_element {
    const char *name, *opencl_name;
    const char *npy; /* NumPy's code */
    size_t size_bytes;
    double (*real)(const void *data); /* NULL for integers */
};

/* What memory of unknown type is taken for. */
extern const struct cede_element *const cede_byte_element;

#define CEDE_ELEMENT_NAMES "float16, bfloat16, float32, float64, int8 to int64 or uint8 to uint64"

/* These return NULL if there is no such type. Of a vector or a pixel they give the components'. */
const struct cede_element *cede_element_named(const char *name, size_t length);
const struct cede_element *cede_element_of_pointer(const char *opencl_type);
const struct cede_element *cede_element_of_channel(uint32_t channel_type);

struct cede_element_text {
    char text[32];
};

struct cede_element_text cede_element_text(const struct cede_element *element, const void *data);

/* Looks in a list such as "float32,index=int64" for the type of a name, or for NULL the one that
 * has no name. Returns false if the list is malformed. */
bool cede_element_choose(const char *list, const char *name,
                         const struct cede_element **element_out);

#endif
