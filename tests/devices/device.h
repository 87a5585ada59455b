/* A device: makes one verified, mutual TLS handshake, and prints what the server then sends. */
#ifndef DEVICES_DEVICE_H
#define DEVICES_DEVICE_H

struct device {
    const char *server_name;
    const char *authority_file;
    const char *certificate_file;
    const char *key_file;
    const char *cipher_suite; /* in the library's spelling */
};

/* Each library has its own. It calls require() on each step. */
void device_talk(const struct device *device, int socket);

/* Ends the program unless the condition holds. */
void require(bool condition, const char *step);

#endif
