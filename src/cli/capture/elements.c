#include "cli/capture/elements.h"

#include <CL/cl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static uint64_t bits_of(const void *data, size_t size_bytes)
{
    uint64_t bits = 0;
    memcpy(&bits, data, size_bytes);
    return bits;
}

static double from_float64(const void *data)
{
    double value;
    memcpy(&value, data, sizeof value);
    return value;
}

static double from_float32(const void *data)
{
    float value;
    memcpy(&value, data, sizeof value);
    return value;
}

static double from_bfloat16(const void *data)
{
    return from_float32(&(uint32_t){(uint32_t)bits_of(data, 2) << 16});
}

static double from_float16(const void *data)
{
    int bits = (int)bits_of(data, 2), exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static const struct cede_element elements[] = {
    {"uint8", "uchar", "|u1", 1, NULL},           {"int8", "char", "|i1", 1, NULL},
    {"uint16", "ushort", "<u2", 2, NULL},         {"int16", "short", "<i2", 2, NULL},
    {"uint32", "uint", "<u4", 4, NULL},           {"int32", "int", "<i4", 4, NULL},
    {"uint64", "ulong", "<u8", 8, NULL},          {"int64", "long", "<i8", 8, NULL},
    {"float16", "half", "<f2", 2, from_float16},  {"bfloat16", "bf16", "<u2", 2, from_bfloat16},
    {"float32", "float", "<f4", 4, from_float32}, {"float64", "double", "<f8", 8, from_float64},
};

const struct cede_element *const cede_byte_element = &elements[0];

static bool is(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && !strncasecmp(text, word, length);
}

const struct cede_element *cede_element_named(const char *name, size_t length)
{
    for (size_t i = 0; i < sizeof elements / sizeof *elements; i++)
        if (is(name, length, elements[i].name) || is(name, length, elements[i].opencl_name))
            return &elements[i];
    return NULL;
}

/* In OpenCL C, int8 and float16 are vectors. */
const struct cede_element *cede_element_of_pointer(const char *opencl_type)
{
    size_t length = strspn(opencl_type, "abcdefghijklmnopqrstuvwxyz");
    const char *rest = opencl_type + length + strspn(opencl_type + length, "123468");
    return strcmp(rest, "*") ? NULL : cede_element_named(opencl_type, length);
}

const struct cede_element *cede_element_of_channel(uint32_t channel_type)
{
    static const struct {
        uint32_t channel_type;
        const char *name;
    } channels[] = {
        {CL_SNORM_INT8, "int8"},       {CL_SNORM_INT16, "int16"},   {CL_UNORM_INT8, "uint8"},
        {CL_UNORM_INT16, "uint16"},    {CL_SIGNED_INT8, "int8"},    {CL_SIGNED_INT16, "int16"},
        {CL_SIGNED_INT32, "int32"},    {CL_UNSIGNED_INT8, "uint8"}, {CL_UNSIGNED_INT16, "uint16"},
        {CL_UNSIGNED_INT32, "uint32"}, {CL_HALF_FLOAT, "float16"},  {CL_FLOAT, "float32"},
    };
    for (size_t i = 0; i < sizeof channels / sizeof *channels; i++)
        if (channels[i].channel_type == channel_type)
            return cede_element_named(channels[i].name, strlen(channels[i].name));
    return NULL;
}

struct cede_element_text cede_element_text(const struct cede_element *element, const void *data)
{
    struct cede_element_text value;
    uint64_t bits = bits_of(data, element->size_bytes);
    int spare = 64 - 8 * (int)element->size_bytes;
    if (element->real)
        snprintf(value.text, sizeof value.text, "%.*g", 2 * (int)element->size_bytes + 1,
                 element->real(data));
    else if (element->npy[1] == 'i')
        snprintf(value.text, sizeof value.text, "%" PRId64, (int64_t)(bits << spare) >> spare);
    else
        snprintf(value.text, sizeof value.text, "%" PRIu64, bits);
    return value;
}

bool cede_element_choose(const char *list, const char *name,
                         const struct cede_element **element_out)
{
    for (const char *item = list; item; item = strchr(item, ',')) {
        item += strspn(item, ", ");
        size_t name_length = strcspn(item, ",=");
        bool named = item[name_length] == '=';
        const char *type = named ? item + name_length + 1 : item;
        const struct cede_element *element = cede_element_named(type, strcspn(type, ","));
        if (!element)
            return false;
        if (name ? named && strlen(name) == name_length && !strncmp(item, name, name_length)
                 : !named)
            *element_out = element;
    }
    return true;
}
