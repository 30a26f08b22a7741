// Running a network that needs the whole sequence: each stage in turn, over the rows that the earlier ones stored.
#ifndef EDGERNN_TFLM_SEQUENCE_H
#define EDGERNN_TFLM_SEQUENCE_H

#include "edgernn_stage.h"

namespace edgernn {

// Steps `first`, `first + period`, ... of one of the inputs' axes, or of a fixed `count` of steps.
struct Timeline {
    size_t axis, count, first, period;

    size_t Length(const size_t *steps) const
    {
        const size_t all = count ? count : steps[axis];
        return all > first ? (all - first + period - 1) / period : 0;
    }
};

// The inputs come first, then the outputs, and then what passes between stages. A single vector has one row.
struct Rows {
    Timeline timeline;
    size_t row_bytes;
    size_t work_offset;  // if it is no input or output
};

enum class Mode { kRow, kReverse, kFixed, kWhole };

// What one input tensor takes at step t. Rows outside the sequence read as zeros.
struct Read {
    size_t rows;
    Mode mode;
    ptrdiff_t offset;
};

// One output tensor gives a row on steps `first`, `first + period`, ... A single vector keeps the last.
struct Write {
    size_t rows, first, period;
};

struct Pass {
    Timeline timeline;
    const Read *reads;
    const Write *writes;
};

template <class Network>
class Sequence {
public:
    // A pointer for each input, a length for each axis of time, and a pointer for each output, all in counts.
    // False if a length is outside kMinSteps..kMaxSteps, or if TensorFlow Lite Micro fails.
    bool RunPorts(const void *const *inputs, const size_t *steps, int16_t *const *outputs)
    {
        for (size_t axis = 0; axis < Network::kAxes; axis++) {
            if (steps[axis] < Network::kMinSteps[axis] || steps[axis] > Network::kMaxSteps) {
                return false;
            }
        }
        inputs_ = inputs, steps_ = steps, outputs_ = outputs;
        size_t index = 0;
        for (const Stage &stage : Network::kStages) {
            if (!interpreter_.Load(stage) || !RunStage(stage, Network::kPasses[index++])) {
                return false;
            }
        }
        return true;
    }

    bool Run(const typename Network::Input *x, size_t steps, int16_t *y)
    {
        static_assert(kInputs == 1 && kOutputs == 1, "this model has several inputs or outputs: call RunPorts");
        const void *input = x;
        return RunPorts(&input, &steps, &y);
    }

private:
    static constexpr size_t kInputs = sizeof Network::kInputs / sizeof(Port);
    static constexpr size_t kOutputs = sizeof Network::kOutputs / sizeof(Port);

    uint8_t *Destination(size_t rows)
    {
        const bool is_output = rows < kInputs + kOutputs;
        return is_output ? (uint8_t *)outputs_[rows - kInputs] : work_ + Network::kRows[rows].work_offset;
    }

    const uint8_t *Source(size_t rows) { return rows < kInputs ? (const uint8_t *)inputs_[rows] : Destination(rows); }

    void Feed(const Stage &stage, const Read &read, size_t t, TfLiteTensor &tensor)
    {
        const Rows &rows = Network::kRows[read.rows];
        const size_t length = rows.timeline.Length(steps_);
        // A row before the first wraps around to one beyond the last.
        const size_t row = read.mode == Mode::kRow       ? t + (size_t)read.offset
                           : read.mode == Mode::kReverse ? length - 1 - t
                                                         : 0;
        const size_t available = row < length ? (length - row) * rows.row_bytes : 0;
        const uint8_t *source = Source(read.rows) + (available ? row * rows.row_bytes : 0);
        if (stage.front_end) {
            stage.front_end((const int16_t *)source, state_, tensor.data.i16);
            return;
        }
        const size_t bytes = available < tensor.bytes ? available : tensor.bytes;
        memcpy(tensor.data.uint8, source, bytes);
        memset(tensor.data.uint8 + bytes, 0, tensor.bytes - bytes);
    }

    void Store(const Write &write, size_t t, const TfLiteTensor &tensor)
    {
        if (t >= write.first && (t - write.first) % write.period == 0) {
            const size_t row = (t - write.first) / write.period;
            const size_t last = Network::kRows[write.rows].timeline.Length(steps_) - 1;
            memcpy(Destination(write.rows) + (row < last ? row : last) * tensor.bytes, tensor.data.data, tensor.bytes);
        }
    }

    bool RunStage(const Stage &stage, const Pass &pass)
    {
        memset(state_, 0, sizeof state_);
        for (size_t t = 0, length = pass.timeline.Length(steps_); t < length; t++) {
            for (size_t index = 0; index < stage.inputs; index++) {
                Feed(stage, pass.reads[index], t, interpreter_.input(index));
            }
            if (!interpreter_.Invoke(state_)) {
                return false;
            }
            for (size_t index = 0; index < stage.outputs; index++) {
                Store(pass.writes[index], t, interpreter_.output(index));
            }
        }
        return true;
    }

    Interpreter<Network> interpreter_;
    int16_t state_[Network::kStateSize];
    alignas(4) uint8_t work_[Network::kWorkBytes];
    const void *const *inputs_ = nullptr;
    const size_t *steps_ = nullptr;
    int16_t *const *outputs_ = nullptr;
};

}  // namespace edgernn

#endif
