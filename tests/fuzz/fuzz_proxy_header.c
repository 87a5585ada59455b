/* A PROXY header. It names a caller only when it is whole, however it is cut into reads. */
#include <string.h>

#include "server/connections/proxy_header.h"
#include "tests/fuzz/fuzz.h"

/* From memory of just that size, so that a byte too far is seen. */
static const char *parse_start(const uint8_t *data, size_t size, struct proxy_header *header)
{
    uint8_t *copy = malloc(size > 0 ? size : 1);
    require(copy != NULL, "there is memory");
    const char *fault = proxy_header_parse(memcpy(copy, data, size), size, header);
    free(copy);
    return fault;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct proxy_header whole;
    const char *fault = parse_start(data, size, &whole);
    size_t length = strnlen(whole.name, sizeof whole.name);
    require((length > 0) == (fault == NULL && whole.size > 0), "only a good header has a name");
    require(fault != NULL || whole.size > 0 || size < PROXY_HEADER_MAX_SIZE, "the wait is bounded");
    if (length == 0) {
        return 0;
    }
    require(whole.size <= size && length < sizeof whole.name, "it stays in bounds");
    require(memmem(data, whole.size, whole.name, length) != NULL, "the name is in the header");
    struct proxy_header part;
    for (size_t cut = 0; cut < whole.size; cut += 1 + cut / 16) {
        require(parse_start(data, cut, &part) == NULL && part.size == 0, "a part waits for more");
    }
    require(parse_start(data, whole.size, &part) == NULL && strcmp(part.name, whole.name) == 0,
            "what follows it does not count");
    return 0;
}
