/* Lets `edgernn verify --port` and `edgernn bench --port` drive a model over any stream of bytes.
 *
 * Describe the board, then pass each byte that arrives to edgernn_harness_receive().
 */
#ifndef EDGERNN_HARNESS_H
#define EDGERNN_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    void (*send)(uint8_t byte);
    uint32_t (*counter)(void);   /* counts the core's cycles upwards; see edgernn_cycles.h */
    uint32_t counter_top;        /* its last value before it wraps to zero */
    uint32_t counter_hz;         /* the core's clock */
    size_t free_stack;           /* bytes of unused stack that the harness may overwrite to find the deepest use */
    void (*on_layer)(int layer); /* may be NULL. Called as each layer of a profiled step begins, say to toggle a pin */
} edgernn_board_t;

/* When the byte completes a request, this runs it and sends the reply before it returns. */
void edgernn_harness_receive(const edgernn_board_t *board, uint8_t byte);

/* The rest joins the harness to one model, in edgernn_model.c. */

enum { EDGERNN_HELLO, EDGERNN_IDLE, EDGERNN_RESET, EDGERNN_STEP, EDGERNN_PROFILE, EDGERNN_WINDOW_RESET,
       EDGERNN_WINDOW_STEP, EDGERNN_ACTIONS };

typedef struct {
    uint32_t fingerprint;
    void *memory; /* inputs, outputs, state and `layer_ticks`: all that the computer may read and write */
    size_t memory_bytes, state_bytes;
    uint32_t *layer_ticks;
    bool (*actions[EDGERNN_ACTIONS])(void); /* each says whether it has a new output; NULL if the model lacks it */
} edgernn_model_t;

extern const edgernn_model_t edgernn_model;
void edgernn_harness_mark(int layer);

#ifdef __cplusplus
}
#endif

#endif
