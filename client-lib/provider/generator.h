/* Key generation, which OpenSSL may ask of us as of any provider. All of it is passed on. */
#ifndef PROVIDER_GENERATOR_H
#define PROVIDER_GENERATOR_H

#include "provider/provider.h"

struct generator;

[[nodiscard]] void *generator_new(struct provider *provider, const char *type, int selection,
                                  const OSSL_PARAM params[]);
void generator_free(struct generator *generator);
[[nodiscard]] int generator_set(struct generator *generator, const OSSL_PARAM params[]);
[[nodiscard]] int generator_set_template(struct generator *generator,
                                         const struct provider_key *template);
[[nodiscard]] void *generator_run(struct generator *generator, OSSL_CALLBACK *progress,
                                  void *argument);

#endif
