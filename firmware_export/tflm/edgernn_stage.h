// One flatbuffer in the TensorFlow Lite Micro interpreter, and the tables that describe a network to its wrapper.
#ifndef EDGERNN_TFLM_STAGE_H
#define EDGERNN_TFLM_STAGE_H

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>

#include "ports.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"
#include "tensorflow/lite/schema/schema_generated.h"

namespace edgernn {

// An input or an output. For each channel, real = count * scale + offset, and gain = 1 / scale.
struct Port {
    size_t size;
    size_t stride;  // through the arrays: 0 if the channels share their first entry
    const float *scale, *gain, *offset;  // null for tokens

    // Saturates, and takes NaN as zero.
    int16_t ToCount(float real, size_t channel) const
    {
        return ernn_from_real(real, offset[channel * stride], gain[channel * stride]);
    }

    float ToReal(int16_t count, size_t channel) const
    {
        return ernn_to_real(count, scale[channel * stride], offset[channel * stride]);
    }
};

struct Stage {
    const unsigned char *flatbuffer;
    size_t inputs, outputs;  // the states follow these, in both lists of tensors
    // For audio: a block of PCM to the first input. It keeps `history` samples in front of the states.
    void (*front_end)(const int16_t *block, int16_t *history, int16_t *bands);
    size_t history;
};

// The arena holds nothing from one step to the next, so any number of states can share an interpreter.
template <class Network>
class Interpreter {
public:
    Interpreter() = default;
    Interpreter(const Interpreter &) = delete;
    Interpreter &operator=(const Interpreter &) = delete;
    ~Interpreter() { Unload(); }

    bool Load(const Stage &stage)
    {
        Unload();
        if (!has_operators_ && !(has_operators_ = Network::AddOperators(resolver_))) {
            return false;
        }
        stage_ = &stage;
        micro_ = new (storage_) tflite::MicroInterpreter(tflite::GetModel(stage.flatbuffer), resolver_, arena_,
                                                         sizeof arena_);
        if (micro_->AllocateTensors() != kTfLiteOk) {
            Unload();
        }
        return loaded();
    }

    bool loaded() const { return micro_ != nullptr; }
    size_t arena_used_bytes() const { return loaded() ? micro_->arena_used_bytes() : 0; }
    TfLiteTensor &input(size_t index) { return *micro_->input(index); }
    TfLiteTensor &output(size_t index) { return *micro_->output(index); }

    // Run one step on the inputs as they stand. An output may lie where an input did, so states are kept outside.
    bool Invoke(int16_t *state)
    {
        int16_t *held = state + stage_->history;
        for (size_t index = stage_->inputs; index < micro_->inputs_size(); index++) {
            memcpy(input(index).data.data, held, input(index).bytes);
            held += input(index).bytes / sizeof *held;
        }
        if (micro_->Invoke() != kTfLiteOk) {
            return false;
        }
        held = state + stage_->history;
        for (size_t index = stage_->outputs; index < micro_->outputs_size(); index++) {
            memcpy(held, output(index).data.data, output(index).bytes);
            held += output(index).bytes / sizeof *held;
        }
        return true;
    }

private:
    void Unload()
    {
        if (micro_) {
            micro_->~MicroInterpreter();
            micro_ = nullptr;
        }
    }

    alignas(16) uint8_t arena_[Network::kArenaSize];
    alignas(tflite::MicroInterpreter) unsigned char storage_[sizeof(tflite::MicroInterpreter)];
    typename Network::Resolver resolver_;
    tflite::MicroInterpreter *micro_ = nullptr;
    const Stage *stage_ = nullptr;
    bool has_operators_ = false;
};

}  // namespace edgernn

#endif
