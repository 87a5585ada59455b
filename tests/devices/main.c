#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/devices/device.h"

void require(bool condition, const char *step)
{
    if (!condition) {
        fprintf(stderr, "failed: %s\n", step);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    if (argc != 7) {
        fprintf(stderr, "Usage: %s LOOPBACK_PORT NAME CA CERTIFICATE KEY CIPHER_SUITE\n", argv[0]);
        return 2;
    }
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10)),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    require(connection >= 0, "socket");
    require(connect(connection, (struct sockaddr *)&address, sizeof address) == 0, "connect");
    device_talk(&(struct device){argv[2], argv[3], argv[4], argv[5], argv[6]}, connection);
    close(connection);
    return EXIT_SUCCESS;
}
