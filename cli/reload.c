/* batchrsa reload: has the daemon read its config and keys again, and says how that went. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/cli.h"
#include "cli/remote.h"

enum {
    DEFAULT_TIMEOUT_MS = 120000
};

static const char help[] =
    "Usage: batchrsa reload [--no-grace] [--socket PATH] [--timeout TIME]\n"
    "Has the daemon read its config and keys again, waits, and reports. It is for root and the\n"
    "daemon's own user. Fails if the config was bad, and then nothing has changed; or if a key\n"
    "file was, and then all the others are in service.\n"
    "\n"
    "  --no-grace      removed keys, and any still retiring, stop answering at once\n"
    "  --socket PATH   the daemon's socket (else $BATCHRSA_SOCKET, else the default)\n"
    "  --timeout TIME  how long to wait (2m)\n";

static int print_report(const struct batchrsa_reload_report *report)
{
    printf("reloaded: %u key%s in service, %u added, %u removed, %u retiring\n", report->keys,
           report->keys == 1 ? "" : "s", report->added, report->removed, report->retiring);
    for (size_t i = 0; i < report->note_count; i++) {
        cli_warn("%s", report->notes[i]);
    }
    for (size_t i = 0; i < report->problem_count; i++) {
        cli_warn("%s", report->problems[i]);
    }
    if (report->refused_files > report->problem_count) {
        cli_warn("%zu more files were refused: see the daemon's log",
                 report->refused_files - report->problem_count);
    }
    return report->refused_files == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int reload(batchrsa_client *client, bool no_grace)
{
    struct batchrsa_reload_report *report = NULL;
    enum batchrsa_error error =
        batchrsa_reload_with_report(client, no_grace ? BATCHRSA_RELOAD_NO_GRACE : 0, &report);
    int status = EXIT_FAILURE;
    if (error == BATCHRSA_OK || error == BATCHRSA_ERROR_RELOAD_PARTIAL) {
        status = print_report(report);
    } else if (report != NULL) {
        cli_warn("nothing changed: %s", report->failure);
    } else {
        remote_explain_request("failed", client, error);
    }
    batchrsa_reload_report_free(report);
    return status;
}

int cli_reload(int argc, char **argv)
{
    static const struct option options[] = {
        {"no-grace", no_argument, NULL, 'n'},
        {"socket", required_argument, NULL, 's'},
        {"timeout", required_argument, NULL, 't'},
        {0},
    };
    struct remote remote = {.timeout_ms = DEFAULT_TIMEOUT_MS};
    bool no_grace = false;
    for (int option = 0; (option = cli_option(argc, argv, options, help)) != -1;) {
        if (option == 'n') {
            no_grace = true;
        } else if (option == 's') {
            remote.socket = optarg;
        } else {
            remote.timeout_ms = parse_timeout(optarg);
        }
    }
    cli_no_operands(argc, argv);

    batchrsa_client *client = remote_open(&remote, "no report", remote.socket);
    if (client == NULL) {
        return EXIT_FAILURE;
    }
    int status = reload(client, no_grace);
    batchrsa_close(client);
    return status;
}
