/* Threads, fork and async jobs. */
#include "fixture.h"

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/async.h>

enum {
    THREADS = 6,
    JOBS = 100,
    PATIENCE_MS = 60000,
};

struct lane_assignment {
    ASYNC_JOB *paused;
    ASYNC_WAIT_CTX *wait_context;
    unsigned number;
    int correct;
};

static int sign_in_job(void *number)
{
    return signs_correctly(*(unsigned *)number);
}

static int resume(struct lane_assignment *job)
{
    return ASYNC_start_job(&job->paused, job->wait_context, &job->correct, sign_in_job,
                           &job->number, sizeof job->number);
}

static bool start(struct lane_assignment *jobs, size_t count)
{
    bool paused = true;
    for (size_t i = 0; i < count; i++) {
        jobs[i] =
            (struct lane_assignment){.wait_context = ASYNC_WAIT_CTX_new(), .number = (unsigned)i};
        paused &= resume(&jobs[i]) == ASYNC_PAUSE;
    }
    return paused;
}

/* -1 unless there is exactly one. */
static int wait_descriptor(const struct lane_assignment *job)
{
    int fd = -1;
    size_t count = 0;
    if (ASYNC_WAIT_CTX_get_all_fds(job->wait_context, NULL, &count) && count == 1) {
        ASYNC_WAIT_CTX_get_all_fds(job->wait_context, &fd, &count);
    }
    return fd;
}

/* An event loop, which resumes a job only when its descriptor is readable. */
static bool finish(struct lane_assignment *jobs, size_t count)
{
    struct pollfd waits[JOBS];
    for (size_t i = 0; i < count; i++) {
        waits[i] = (struct pollfd){.fd = wait_descriptor(&jobs[i]), .events = POLLIN};
    }
    bool correct = true;
    size_t left = count;
    while (left > 0 && poll(waits, count, PATIENCE_MS) > 0) {
        for (size_t i = 0; i < count; i++) {
            if (waits[i].revents != 0 && resume(&jobs[i]) != ASYNC_PAUSE) {
                correct &= jobs[i].correct;
                ASYNC_WAIT_CTX_free(jobs[i].wait_context);
                waits[i].fd = -1;
                left--;
            }
        }
    }
    return correct && left == 0;
}

static int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder != NULL && readdir(folder) != NULL) {
        count++;
    }
    if (folder != NULL) {
        closedir(folder);
    }
    return count;
}

static bool signs_both_ways(unsigned number)
{
    struct lane_assignment jobs[4];
    return signs_correctly(number) && start(jobs, 4) && finish(jobs, 4);
}

static atomic_int failed_threads;

static void *sign_in_thread(void *unused)
{
    bool correct = true;
    for (unsigned i = 0; correct && i < 10; i++) {
        correct = signs_both_ways(i);
    }
    failed_threads += !correct;
    ASYNC_cleanup_thread();
    return unused;
}

static void threads_share_a_key(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, sign_in_thread, NULL), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    assert_int_equal(failed_threads, 0);
}

static void assert_succeeds(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void parent_and_children_sign_side_by_side(void **state)
{
    (void)state;
    assert_true(signs_both_ways(0));
    pid_t children[4];
    for (unsigned i = 0; i < 4; i++) {
        children[i] = fork();
        if (children[i] == 0) {
            sign_in_thread(NULL);
            _exit(failed_threads);
        }
    }
    for (unsigned i = 0; i < 10; i++) {
        assert_true(signs_both_ways(100 + i));
    }
    for (unsigned i = 0; i < 4; i++) {
        assert_succeeds(children[i]);
    }
}

static void a_job_paused_across_a_fork_stays_the_parents(void **state)
{
    (void)state;
    struct lane_assignment job;
    assert_true(start(&job, 1));
    pid_t child = fork();
    if (child == 0) {
        bool failed = resume(&job) == ASYNC_FINISH && !job.correct;
        ASYNC_WAIT_CTX_free(job.wait_context);
        _exit(!(failed && signs_both_ways(1)));
    }
    assert_succeeds(child);
    assert_true(finish(&job, 1));
}

static void many_jobs_wait_at_once_and_leave_nothing_open(void **state)
{
    (void)state;
    struct lane_assignment jobs[JOBS];
    assert_true(signs_both_ways(0));
    int before = open_descriptors();
    assert_true(start(jobs, JOBS));
    assert_true(finish(jobs, JOBS));
    assert_int_equal(open_descriptors(), before);
}

static void a_job_resumed_too_early_pauses_again(void **state)
{
    (void)state;
    struct lane_assignment job;
    kill(daemon_pid, SIGSTOP);
    bool paused = start(&job, 1);
    /* The signal takes a moment, in which the daemon may still answer. */
    while (paused && resume(&job) == ASYNC_FINISH) {
        paused = job.correct && resume(&job) == ASYNC_PAUSE;
    }
    kill(daemon_pid, SIGCONT);
    assert_true(paused);
    assert_true(finish(&job, 1));
}

static void jobs_finish_in_whatever_order_they_are_awaited(void **state)
{
    (void)state;
    struct lane_assignment jobs[3];
    assert_true(start(jobs, 3));
    assert_true(finish(&jobs[2], 1));
    assert_true(finish(&jobs[1], 1));
    assert_true(finish(&jobs[0], 1));
}

/* In a child, because OpenSSL has no way to free a job that is never resumed. */
static void a_dropped_job_holds_up_no_other(void **state)
{
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        struct lane_assignment jobs[4];
        bool correct = signs_both_ways(0);
        int before = open_descriptors();
        correct &= start(jobs, 4);
        ASYNC_WAIT_CTX_free(jobs[0].wait_context);
        ASYNC_WAIT_CTX_free(jobs[1].wait_context);
        _exit(!(correct && finish(&jobs[2], 2) && open_descriptors() == before));
    }
    assert_succeeds(child);
}

static void a_job_without_a_wait_context_blocks(void **state)
{
    (void)state;
    struct lane_assignment job = {0};
    assert_int_equal(resume(&job), ASYNC_FINISH);
    assert_true(job.correct);
}

int run_concurrency_tests(void)
{
    const struct CMUnitTest concurrency[] = {
        cmocka_unit_test(threads_share_a_key),
        cmocka_unit_test(parent_and_children_sign_side_by_side),
        cmocka_unit_test(a_job_paused_across_a_fork_stays_the_parents),
        cmocka_unit_test(many_jobs_wait_at_once_and_leave_nothing_open),
        cmocka_unit_test(a_job_resumed_too_early_pauses_again),
        cmocka_unit_test(jobs_finish_in_whatever_order_they_are_awaited),
        cmocka_unit_test(a_dropped_job_holds_up_no_other),
        cmocka_unit_test(a_job_without_a_wait_context_blocks),
    };
    return cmocka_run_group_tests(concurrency, NULL, NULL);
}
