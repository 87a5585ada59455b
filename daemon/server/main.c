/* batchrsad: holds private keys, and does their operations in batches. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

#include "server/process.h"
#include "server/reload/reload.h"
#include "server/server.h"

enum {
    EXIT_USAGE = 2,
    FIRST_SETTING = 256, /* as an option's value: above every letter */
    GO_ON = -1,
    KEYS_TEXT_SIZE = 64,
};

static const int handled_signals[] = {SIGHUP, SIGTERM, SIGINT};

enum {
    SIGNAL_COUNT = sizeof handled_signals / sizeof handled_signals[0]
};

static void print_help(void)
{
    puts("Usage: batchrsad [-c FILE] [-t] [--SETTING VALUE]...\n"
         "Holds private keys and does their operations in batches, for clients of a Unix\n"
         "socket. Stays in the foreground. SIGHUP reloads; SIGTERM answers what is queued, then\n"
         "exits.\n"
         "\n"
         "  -c, --config FILE\n"
         "        the config file; unless --keys is given, " CONFIG_DEFAULT_FILE "\n"
         "  -t, --test\n"
         "        check the config and the keys, and exit\n"
         "  -h, --help\n"
         "        show this help\n"
         "  -V, --version\n"
         "        show the version\n"
         "\n"
         "Settings, each also a key of the config file. A flag overrides the file.");
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        char placeholder[64];
        setting_placeholder(&settings[i], placeholder, sizeof placeholder);
        printf("  --%s%s%s\n        %s\n", settings[i].name, placeholder[0] != '\0' ? " " : "",
               placeholder, settings[i].help);
    }
}

static int bad_usage(void)
{
    fputs("Try 'batchrsad --help'.\n", stderr);
    return EXIT_USAGE;
}

static bool add_flag(struct command_line *command_line, const struct setting *setting,
                     const char *value)
{
    char error[CONFIG_ERROR_SIZE];
    uint64_t number = 0;
    if (setting->type > SETTING_PATH && !setting_parse(setting, value, &number, error)) {
        log_line(LOG_LEVEL_ERROR, "--%s", error);
        return false;
    }
    command_line->flags[command_line->flag_count++] = (struct flag){setting, value};
    return true;
}

/* Returns GO_ON, or the exit status. */
static int read_options(int argc, char **argv, struct command_line *command_line, bool *test_only)
{
    struct option options[SETTING_COUNT + 5] = {
        [SETTING_COUNT] = {"config", required_argument, NULL, 'c'},
        {"test", no_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
    };
    for (int i = 0; i < SETTING_COUNT; i++) {
        int argument = settings[i].type == SETTING_SWITCH ? optional_argument : required_argument;
        options[i] = (struct option){settings[i].name, argument, NULL, FIRST_SETTING + i};
    }
    int option = 0;
    while ((option = getopt_long(argc, argv, "c:thV", options, NULL)) != -1) {
        if (option == 'h') {
            print_help();
            return EXIT_SUCCESS;
        }
        if (option == 'V') {
            puts("batchrsad " BATCHRSA_VERSION);
            return EXIT_SUCCESS;
        }
        if (option == 'c') {
            command_line->file = optarg;
        } else if (option == 't') {
            *test_only = true;
        } else if (option < FIRST_SETTING ||
                   !add_flag(command_line, &settings[option - FIRST_SETTING],
                             optarg != NULL ? optarg : "yes")) {
            return bad_usage();
        }
    }
    if (optind < argc) {
        log_line(LOG_LEVEL_ERROR, "unexpected argument '%s'", argv[optind]);
        return bad_usage();
    }
    return GO_ON;
}

static void on_signal(uv_signal_t *handle, int number)
{
    if (number == SIGHUP) {
        reloader_start(server_of(handle));
    } else {
        server_drain(server_of(handle));
    }
}

static void block_hangup(int how)
{
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    pthread_sigmask(how, &hangup, NULL);
}

static void describe_keys(const struct keyring *keyring, char text[KEYS_TEXT_SIZE])
{
    snprintf(text, KEYS_TEXT_SIZE, "%zu key%s in %zu %s", keyring->key_count,
             plural(keyring->key_count), keyring->record_count,
             keyring->record_count == 1 ? "family" : "families");
}

static void announce(struct server *server)
{
    const struct keyring *keyring = server->keyring;
    if (keyring->key_count == 0) {
        log_line(LOG_LEVEL_WARNING, "no keys: add some to %s and reload",
                 server->config->sources[0].path);
    }
    if (server_lost_memory_lock(server)) {
        log_line(LOG_LEVEL_WARNING, "the memlock limit " MEMLOCK_TOO_LOW);
    }
    const char *ignored = listeners_ignored_setting(&server->listeners);
    if (ignored != NULL) {
        log_line(LOG_LEVEL_WARNING, "%s " LISTENERS_IGNORED, ignored);
    }
    if (listeners_lack_proxy(&server->listeners)) {
        log_line(LOG_LEVEL_WARNING, "clients " LISTENERS_NO_PROXY);
    }
    char keys[KEYS_TEXT_SIZE];
    describe_keys(keyring, keys);
    const struct listener *local = server->listeners.local;
    const struct listener *proxied = server->listeners.proxied;
    if (proxied != NULL) {
        log_line(LOG_LEVEL_INFO, "remote callers come through %s", proxied->watch.path);
    }
    log_line(LOG_LEVEL_INFO, "version %s is ready on %s: %s, %u worker%s", BATCHRSA_VERSION,
             listener_is_inherited(local) ? "systemd's socket" : local->file.path, keys,
             server->worker_count, plural(server->worker_count));
    sd_notify(0, "READY=1");
}

static int serve(struct server *server)
{
    static uv_signal_t signals[SIGNAL_COUNT];
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        uv_signal_init(&server->loops[0].uv, &signals[i]);
        uv_signal_start(&signals[i], on_signal, handled_signals[i]);
    }
    if (!server_start(server) || !listeners_open(&server->listeners)) {
        return EXIT_FAILURE;
    }
    announce(server);
    block_hangup(SIG_UNBLOCK);
    uv_run(&server->loops[0].uv, UV_RUN_DEFAULT);
    block_hangup(SIG_BLOCK);
    if (!server_await_reload(server)) {
        log_line(LOG_LEVEL_WARNING, "a reload is still reading files: exiting without it");
        _exit(EXIT_SUCCESS);
    }
    return EXIT_SUCCESS;
}

static int report_test(const struct server *server)
{
    if (server->key_problems > 0) {
        return EXIT_FAILURE;
    }
    char keys[KEYS_TEXT_SIZE];
    describe_keys(server->keyring, keys);
    size_t uncovered = server->uncovered_keys;
    if (uncovered > 0) {
        printf("batchrsad: the configuration loads: %s, but no section covers, or names callers "
               "for, %zu key%s\n",
               keys, uncovered, plural(uncovered));
    } else {
        printf("batchrsad: the configuration is good: %s\n", keys);
    }
    return EXIT_SUCCESS;
}

static int run(struct command_line *command_line, bool test_only)
{
    /* A reload that is asked for while the keys load must wait, not end the daemon. */
    block_hangup(SIG_BLOCK);
    /* Reloads are all that libuv's thread pool is used for. */
    setenv("UV_THREADPOOL_SIZE", "1", 1);
    if (!secret_wipe_library_memory() || !process_protect()) {
        log_line(LOG_LEVEL_ERROR, "cannot protect the process's memory");
        return EXIT_FAILURE;
    }
    char error[CONFIG_ERROR_SIZE];
    struct config *config = config_load(command_line, error);
    if (config == NULL) {
        log_line(LOG_LEVEL_ERROR, "%s", error);
        return EXIT_FAILURE;
    }
    bool hides_warnings = test_only && config->log_level == LOG_LEVEL_ERROR;
    log_set_level(hides_warnings ? LOG_LEVEL_WARNING : (enum log_level)config->log_level);
    struct server *server = server_new(command_line, config);
    if (server == NULL) {
        return EXIT_FAILURE;
    }
    int status = test_only ? report_test(server) : serve(server);
    server_free(server);
    return status;
}

int main(int argc, char **argv)
{
    struct command_line command_line = {.flags = calloc((size_t)argc, sizeof(struct flag))};
    if (command_line.flags == NULL) {
        log_line(LOG_LEVEL_ERROR, "out of memory");
        return EXIT_FAILURE;
    }
    bool test_only = false;
    int status = read_options(argc, argv, &command_line, &test_only);
    if (status == GO_ON) {
        status = run(&command_line, test_only);
    }
    free(command_line.flags);
    return status;
}
