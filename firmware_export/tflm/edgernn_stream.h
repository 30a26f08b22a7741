// Stepping a network one sample at a time. Several inputs, or outputs, lie end to end in one array.
#ifndef EDGERNN_TFLM_STREAM_H
#define EDGERNN_TFLM_STREAM_H

#include "edgernn_stage.h"

namespace edgernn {

// What Stream and Windows share. Samples and results are the tensors' counts, or floats in the source model's units.
template <class Network>
class Stepper {
    using Input = typename Network::Input;

public:
    // False if TensorFlow Lite Micro refuses the model or the arena: its log says why.
    bool Begin() { return ok_ = interpreter_.Load(Network::kStages[0]); }

    // False until Begin succeeds, and after a step has failed.
    bool ok() const { return ok_; }
    size_t arena_used_bytes() const { return interpreter_.arena_used_bytes(); }

protected:
    struct State {
        int16_t values[Network::kStateSize] = {};
    };

    template <class Sample>
    bool Advance(State &state, const Sample *x)
    {
        if (!ok_) {
            return false;
        }
        Feed(state, x);
        ok_ = interpreter_.Invoke(state.values);
        return ok_ && (!Network::kHasReadyFlag || state.values[Network::kStateSize - 1]);
    }

    // Valid until the next step.
    void ReadOutputs(int16_t *y)
    {
        for (size_t index = 0; index < Network::kStages[0].outputs; index++) {
            memcpy(y, interpreter_.output(index).data.data, interpreter_.output(index).bytes);
            y += Network::kOutputs[index].size;
        }
    }

    void ReadOutputs(float *y)
    {
        for (size_t index = 0; index < Network::kStages[0].outputs; index++) {
            y = Convert(Network::kOutputs[index], interpreter_.output(index).data.i16, y);
        }
    }

    static float *Convert(const Port &port, const int16_t *counts, float *y)
    {
        for (size_t channel = 0; channel < port.size; channel++) {
            *y++ = port.ToReal(counts[channel], channel);
        }
        return y;
    }

    static int16_t *Convert(const Port &port, const int16_t *counts, int16_t *y)
    {
        memcpy(y, counts, port.size * sizeof *y);
        return y + port.size;
    }

private:
    static int16_t Count(const Port &port, size_t channel, float real) { return port.ToCount(real, channel); }
    static int16_t Count(const Port &, size_t, Input count) { return (int16_t)ernn_saturate(count, 16); }
    static int32_t Token(float real) { return real > 0 ? (int32_t)(real < 16777216.0f ? real : 16777216.0f) : 0; }
    static int32_t Token(Input token) { return token; }

    template <class Sample>
    void Feed(State &state, const Sample *x)
    {
        constexpr const Stage &stage = Network::kStages[0];
        if constexpr (stage.history > 0) {
            int16_t block[Network::kInputSize];
            for (size_t channel = 0; channel < Network::kInputSize; channel++) {
                block[channel] = Count(Network::kInputs[0], channel, x[channel]);
            }
            stage.front_end(block, state.values, interpreter_.input(0).data.i16);
            return;
        }
        for (size_t index = 0; index < stage.inputs; index++) {
            const Port &port = Network::kInputs[index];
            const TfLitePtrUnion &tensor = interpreter_.input(index).data;
            const Sample *values = x + Network::kInputStarts[index];
            for (size_t channel = 0; channel < port.size; channel++) {
                if (port.scale) {
                    tensor.i16[channel] = Count(port, channel, values[channel]);
                } else {
                    tensor.i32[channel] = Token(values[channel]);
                }
            }
        }
    }

    Interpreter<Network> interpreter_;
    bool ok_ = false;
};

template <class Network>
class Stream : public Stepper<Network> {
public:
    void Reset() { state_ = {}; }

    // True when `y` holds a new output: always, unless the model strides or pools, or ok() is false.
    bool Step(const typename Network::Input *x, int16_t *y) { return StepInto(x, y); }
    bool Step(const typename Network::Input *x, float *y) { return StepInto(x, y); }
    bool Step(const float *x, float *y) { return StepInto(x, y); }

private:
    template <class Sample, class Result>
    bool StepInto(const Sample *x, Result *y)
    {
        const bool ready = this->Advance(state_, x);
        if (ready && y) {
            this->ReadOutputs(y);
        }
        return ready;
    }

    typename Stepper<Network>::State state_;
};

// For a model that was trained on windows: one begins every kHop steps, from a fresh state of its own.
template <class Network>
class Windows : public Stepper<Network> {
public:
    void Reset()
    {
        for (Lane &lane : lanes_) {
            lane.steps_left = 0;
        }
        until_start_ = next_lane_ = 0;
    }

    // True when a window has ended, and `y` holds its last output.
    bool Step(const typename Network::Input *x, int16_t *y) { return StepInto(x, y); }
    bool Step(const typename Network::Input *x, float *y) { return StepInto(x, y); }
    bool Step(const float *x, float *y) { return StepInto(x, y); }

private:
    static constexpr size_t kLanes = (Network::kWindow + Network::kHop - 1) / Network::kHop;

    struct Lane {
        typename Stepper<Network>::State state;
        size_t steps_left = 0;
        int16_t latest[Network::kOutputSize] = {};  // a stride may put the last output before the window's end
    };

    template <class Sample, class Result>
    bool StepInto(const Sample *x, Result *y)
    {
        if (!until_start_) {
            lanes_[next_lane_].state = {};
            lanes_[next_lane_].steps_left = Network::kWindow;
            next_lane_ = (next_lane_ + 1) % kLanes;
            until_start_ = Network::kHop;
        }
        until_start_--;
        const int16_t *ended = nullptr;
        for (Lane &lane : lanes_) {
            if (lane.steps_left && this->Advance(lane.state, x)) {
                this->ReadOutputs(lane.latest);
            }
            if (lane.steps_left && !--lane.steps_left && this->ok()) {
                ended = lane.latest;
            }
        }
        for (size_t index = 0, start = 0; ended && y && index < Network::kStages[0].outputs; index++) {
            y = this->Convert(Network::kOutputs[index], ended + start, y);
            start += Network::kOutputs[index].size;
        }
        return ended != nullptr;
    }

    Lane lanes_[kLanes];
    size_t until_start_ = 0, next_lane_ = 0;
};

}  // namespace edgernn

#endif
