"""`batchrsa simulate`. With --rsa-time it times nothing, so its results are exact."""

import pytest
from harness import BATCHRSA, run

QI_SERVER = ("--rsa-time", "32ms", "--bits", 1024, "--min-exponent", 3, "--requests", 5000)


def simulate(*options):
    report = run(BATCHRSA, "simulate", "--json", *options).json()
    return report, {row["policy"]: row for row in report["policies"]}


def test_deadline_picks_the_batch_size_that_the_paper_predicts():
    report, policies = simulate(*QI_SERVER, "--rate", 10, "--max-wait", "1200ms", "--papers")
    predicted = report["papers"]["deadline"]
    assert predicted["batch_size"] == 5
    assert policies["deadline"]["per_batch"] == pytest.approx(5, rel=0.15)
    assert policies["deadline"]["mean_us"] == pytest.approx(predicted["mean_us"], rel=0.25)


def test_papers_predictions_need_their_option():
    options = (*QI_SERVER, "--rate", 40, "--count", 6, "--batch", 4)
    text = run(BATCHRSA, "simulate", *options).text
    first_words = [line.split()[0] for line in text.splitlines() if line]
    assert first_words[-3:] == ["adaptive", "fixed", "deadline"]
    text = run(BATCHRSA, "simulate", *options, "--papers").text
    assert "5.70 requests" in text
    assert "cannot keep up" in text


def test_output_opens_with_the_cores_for_each_kind_of_key():
    lines = run(BATCHRSA, "simulate", "--rate", 8000, "--requests", 5000).text.splitlines()
    assert "8000" in lines[0]
    labels = ["OpenSSL", "ordinary key", "three primes", "family"]
    assert [label in line for label, line in zip(labels, lines[3:7], strict=True)] == [True] * 4


def test_batch_delay_sets_the_saving_on_many_workers():
    options = ("--rsa-time", "1ms", "--min-exponent", 3, "--rate", 2000, "--workers", 16)
    deferred, policies = simulate(*options, "--requests", 5000)
    assert deferred["cores"]["openssl"]["cores"] == pytest.approx(2)
    assert deferred["cores"]["ordinary"]["saving"] == pytest.approx(0, abs=0.01)
    assert deferred["cores"]["family"]["saving"] > 0.5
    assert policies["adaptive"]["per_pass"] > 4
    _, policies = simulate(*options, "--requests", 5000, "--batch-delay", 0)
    assert policies["adaptive"]["per_pass"] == pytest.approx(1, abs=0.01)


def test_quiet_web_servers_fill_batches_only_when_pooled():
    options = ("--rsa-time", "1ms", "--min-exponent", 3, "--rate", 2000, "--requests", 10000)
    assert simulate(*options)[0]["pooling"] is None
    pooling = simulate(*options, "--web-servers", 100)[0]["pooling"]
    apart, pooled = pooling["apart"], pooling["pooled"]
    assert (apart["daemons"], pooled["daemons"], pooled["refused"]) == (100, 1, 0)
    assert apart["per_pass"] == pytest.approx(1, rel=0.01)
    assert apart["cores"] == pytest.approx(2, rel=0.01)
    assert pooled["cpu_us"] < apart["cpu_us"] / 2

    text = run(BATCHRSA, "simulate", *options, "--web-servers", 100).text
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines() if line}
    assert rows["apart"][:5] == ["100", "0.0%", "1.0", "1000", "2.00"]
    assert float(rows["pooled"][4]) == pytest.approx(pooled["cores"], abs=0.01)


def test_the_seed_decides_the_traffic():
    options = (*QI_SERVER, "--rate", 20, "--traffic", "skewed")
    assert simulate(*options, "--seed", 7) == simulate(*options, "--seed", 7)
    assert simulate(*options, "--seed", 7) != simulate(*options, "--seed", 8)


def test_it_times_real_passes_and_saturates_them():
    report, policies = simulate("--concurrency", 256, "--count", 4, "--workers", 2)
    assert report["papers"] is None
    assert policies["adaptive"]["per_second"] == pytest.approx(
        report["machine"]["capacity"], rel=0.1
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "either --rate or --concurrency"),
        (("--rate", 1, "--concurrency", 1), "either --rate or --concurrency"),
        (("--concurrency", 8, "--web-servers", 4), "--web-servers needs a --rate"),
        (("--rate", 1, "--web-servers", 1000), "at least 0.01 for each"),
        (("--concurrency", 8, "--papers"), "--papers needs --rate"),
        (("--rate", "nan"), "--rate"),
        (("--rate", "10k"), "--rate"),
        (("--rate", 1, "--traffic", "calm"), "--traffic"),
        (("--rate", 1, "--primes", 4), "at most 3 primes"),
        (("--rate", 1, "--max-wait", "1h"), "--max-wait"),
        (("--rate", 1, "--rsa-time", 0), "--rsa-time"),
    ],
)
def test_bad_usage_names_the_cause(options, message):
    result = run(BATCHRSA, "simulate", *options, check=False)
    assert result.returncode == 2
    assert message in result.stderr
