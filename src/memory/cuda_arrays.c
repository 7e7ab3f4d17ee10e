/* The driver does not tell how large an array is, so it is worked out, without the padding. */
#include <sys/param.h>

#include "memory/cuda.h"

#define WIDEST_CHANNEL_BITS 32

static uint64_t element_bits(const CUDA_ARRAY3D_DESCRIPTOR *array)
{
    static const struct {
        uint8_t channel_bits, element_bits;
    } formats[] = {
#define CHANNEL(name, value, bits) [value] = {.channel_bits = bits},
#define ELEMENT(name, value, bits) [value] = {.element_bits = bits},
#include "memory/cuda_formats.def"
    };
    uint64_t channels = array->NumChannels, bits = 0;
    if (array->Format < sizeof formats / sizeof *formats)
        bits = formats[array->Format].channel_bits * channels + formats[array->Format].element_bits;
    return bits ? bits : WIDEST_CHANNEL_BITS * channels;
}

uint64_t cede_memory_cuda_array3d_bytes(const CUDA_ARRAY3D_DESCRIPTOR *array, unsigned levels)
{
    /* These get their memory from cuMemCreate. */
    if (!array || array->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    bool has_layers = array->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t width = array->Width, height = array->Height, depth = has_layers ? 1 : array->Depth;
    uint64_t elements = 0, layers = has_layers ? array->Depth : 1;
    /* The driver clamps the count of levels in the same way. */
    for (unsigned level = 0; level < MAX(levels, 1) && width | height | depth; level++) {
        elements += MAX(width, 1) * MAX(height, 1) * MAX(depth, 1) * layers;
        width /= 2;
        height /= 2;
        depth /= 2;
    }
    return (elements * element_bits(array) + 7) / 8;
}

uint64_t cede_memory_cuda_array_bytes(const CUDA_ARRAY_DESCRIPTOR *array)
{
    if (!array)
        return 0;
    CUDA_ARRAY3D_DESCRIPTOR flat = {array->Width, array->Height, .Format = array->Format,
                                    .NumChannels = array->NumChannels};
    return cede_memory_cuda_array3d_bytes(&flat, 1);
}
