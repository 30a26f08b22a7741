// Stands in for the headers of TensorFlow Lite Micro, whose sources are no package. Each call that the wrapper makes
// goes on to the real interpreter in the Python process that loads this.
#pragma once
#include <cstddef>
#include <cstdint>

enum TfLiteStatus { kTfLiteOk, kTfLiteError };

union TfLitePtrUnion {
    void *data;
    uint8_t *uint8;
    int16_t *i16;
    int32_t *i32;
};

struct TfLiteTensor {
    TfLitePtrUnion data;
    size_t bytes;
};

struct Bridge {
    bool (*load)(const void *flatbuffer, size_t arena_size);
    bool (*invoke)();
    size_t inputs, outputs;
    TfLiteTensor *tensors;
};
extern "C" Bridge bridge;

namespace tflite {

inline const void *GetModel(const void *flatbuffer) { return flatbuffer; }

// The test defines OPERATORS as a method for each one that the flatbuffers hold.
template <int>
struct MicroMutableOpResolver {
    OPERATORS
};

class MicroInterpreter {
public:
    template <class Resolver>
    MicroInterpreter(const void *model, const Resolver &, uint8_t *, size_t size) : model_(model), size_(size)
    {
    }
    TfLiteStatus AllocateTensors() { return bridge.load(model_, size_) ? kTfLiteOk : kTfLiteError; }
    TfLiteStatus Invoke() { return bridge.invoke() ? kTfLiteOk : kTfLiteError; }
    size_t arena_used_bytes() const { return size_; }
    size_t inputs_size() const { return bridge.inputs; }
    size_t outputs_size() const { return bridge.outputs; }
    TfLiteTensor *input(size_t index) { return bridge.tensors + index; }
    TfLiteTensor *output(size_t index) { return bridge.tensors + bridge.inputs + index; }

private:
    const void *model_;
    size_t size_;
};

}  // namespace tflite
