/* What all families and workers share: the kernel for each size of prime, and the plans. */
#ifndef RSA_BATCH_ENGINE_H
#define RSA_BATCH_ENGINE_H

#include "rsa/batch/batch.h"
#include "rsa/batch/choice.h"
#include "rsa/batch/plan.h"

/* It lasts as long as the engine. NULL when memory is short or no kernel passes its trial. */
[[nodiscard]] struct chosen_kernel *engine_kernel(struct batch_engine *engine, unsigned prime_bits);

enum tree_method engine_method(const struct batch_engine *engine);

/* As plan_init() makes it, from the cache or new. NULL when memory is short. */
[[nodiscard]] const struct plan *engine_take_plan(struct batch_engine *engine,
                                                  const uint32_t *exponents, unsigned size);
void engine_return_plan(struct batch_engine *engine, const struct plan *plan);

#endif
