#include "cli/sim/papers.h"

#include <math.h>

#include <gmp.h>

#include "rsa/batch/batch.h"
#include "sched/batch_size.h"

double papers_requests_for_batch(unsigned b, unsigned k)
{
    double requests = 0;
    for (unsigned present = 0; present < b; present++) {
        requests += (double)k / (k - present);
    }
    return requests;
}

static size_t largest_exponent_bits(uint32_t min_exponent, unsigned size)
{
    mpz_t exponent;
    mpz_init_set_ui(exponent, min_exponent - 1);
    for (unsigned i = 0; i < size; i++) {
        mpz_nextprime(exponent, exponent);
    }
    size_t bits = mpz_sizeinbase(exponent, 2);
    mpz_clear(exponent);
    return bits;
}

double papers_batch_cost(unsigned bits, uint32_t min_exponent, unsigned size)
{
    if (size == 1) {
        return 1;
    }
    double n = bits;
    double b = size;
    double k = (double)largest_exponent_bits(min_exponent, size);
    return (3 * n + 42 * b + k * (3 * b * b * b + 3 * b) - 1) / (3 * n + 1);
}

static double batch_time(const struct papers_server *server, unsigned size)
{
    return server->rsa_time * papers_batch_cost(server->bits, server->min_exponent, size);
}

unsigned papers_batch_size(const struct papers_server *server, double rate, double tolerable_wait)
{
    double times[BATCH_MAX_SIZE + 1] = {0};
    for (unsigned size = 1; size <= server->largest; size++) {
        times[size] = batch_time(server, size);
    }
    return batch_size_stable(rate, tolerable_wait, server->largest, times);
}

double papers_response_time(const struct papers_server *server, double rate, unsigned size)
{
    double service = batch_time(server, size);
    double arrivals = rate * service;
    if (arrivals >= size) {
        return INFINITY;
    }
    if (size == 1) {
        return service + service * arrivals / (2 * (1 - arrivals));
    }
    double busy = (1 - exp(-arrivals)) / (1 - exp(-arrivals) + exp(-1.5 * arrivals));
    /* The paper gives the first request's wait for the others. The mean is half of that. */
    double gathering = (size - 1) / (2 * rate);
    return busy * service / 2 + gathering + service;
}
