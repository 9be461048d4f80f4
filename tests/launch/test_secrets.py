"""Secrets reach the program, and nothing that the harness writes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import BIN, edit_json, rule_file, run

from harness.redaction import Secrets, redacted

SECRET = "s3cr3t-Value"
SHOW = "import os, sys; text = repr((os.environ['HF_TOKEN'], sys.argv[1:])); open('got', 'w').write(text); exit(text)"
REPORTS = ["--json=r.json", "--junit=r.xml", "--html=r.html", "--history=r.db"]


def files_with(text):
    return sorted(path.name for path in Path().rglob("*") if path.is_file() and text.encode() in path.read_bytes())


def test_a_failed_launch_leaks_no_secret_and_can_be_repeated():
    env = {**os.environ, "GITHUB_STEP_SUMMARY": "summary.md", "INHERITED_PASSWORD": f"{SECRET}-3"}
    command = [sys.executable, "-c", SHOW, f"--api-key={SECRET}-2", f"{SECRET}-3"]
    flags = ["--rules=integrity", "--simulate", "--out=run", *REPORTS, "--env", f"HF_TOKEN={SECRET}-1"]
    done = run("validate", *flags, "--", *command, env=env)
    expected = repr((f"{SECRET}-1", command[3:]))
    assert (done.returncode, Path("got").read_text()) == (1, expected)
    assert (files_with(SECRET), SECRET in done.stdout + done.stderr) == (["got"], False)

    Path("got").unlink()
    repeat = json.loads(Path("r.json").read_text())["runs"][0]["repeat"]
    unset = subprocess.run(repeat, shell=True, env=env, capture_output=True, text=True)
    assert ("HF_TOKEN" in unset.stderr, Path("got").exists()) == (True, False)
    env |= {"HF_TOKEN": f"{SECRET}-1", "API_KEY": f"{SECRET}-2", "PATH": f"{BIN}:{env['PATH']}"}
    subprocess.run(repeat, shell=True, env=env, capture_output=True)
    assert Path("got").read_text() == expected


@pytest.mark.parametrize("printer", ["echo $SSH_KEY", 'echo "${DATABASE_URL}"', 'printf %s "$SSH_KEY" | tail -1'])
def test_a_secret_that_is_printed_in_parts(launched, monkeypatch, printer):
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{SECRET}@db")
    log = launched(printer, env={"SSH_KEY": f"{SECRET}-1\n{SECRET}-2"})[2]
    assert "****" in log and SECRET not in log


def test_redaction_cannot_hide_a_line_that_fails_the_run(tmp_path):
    rules = rule_file(tmp_path, include=["integrity"], run={"fail_on": ["latency check: FAILED"]})
    command = [sys.executable, "-c", "print('latency check: FAILED')", "--password=latency"]
    done = run("validate", "--rules", rules, "--simulate", "--", *command)
    assert (done.returncode, "The log says" in done.stdout) == (1, True)


def test_reports_of_an_earlier_releases_run_leak_no_secret(launched):
    folder, *_ = launched("exit 1")
    (folder / "console.log").write_text(f"started with --password {SECRET}\n")
    old = {
        "command": ["app", "--api-key", SECRET],
        "repeat": f"validate --env HF_TOKEN={SECRET} -- app --api-key {SECRET}",
        "environment": {"HF_TOKEN": SECRET},
    }
    edit_json(folder / "run.json", lambda record: record.update(old))
    done = run("validate", "--rules=integrity", *REPORTS, folder, env={**os.environ, "GITHUB_STEP_SUMMARY": "s.md"})
    assert (done.returncode, files_with(SECRET)) == (1, ["console.log", "run.json"])


@pytest.mark.parametrize(
    ("words", "secret"),
    [
        (["--api-key=abc"], "abc"),
        (["--hf_token", "abc"], "abc"),
        (["-password", "two words"], "two words"),
        (["--accessToken=it's"], "it's"),
        (["--env=PGPASSWORD=a b"], "a b"),
        (["--env", "AWS_SECRET_ACCESS_KEY=wJal/K7MD+x"], "wJal/K7MD+x"),
        (["wandb.api_key=abc"], "abc"),
        (["postgres://me:p@ss@db/name"], "p@ss"),
        (["https://host/file?page=2&token=abc&x=1"], "abc"),
        (["-H", "Authorization: Bearer abc.def"], "abc.def"),
        (["--config", '{"user": "me", "password": "a b"}'], "a b"),
        (["sh", "-c", "app --size 8 --token abc | tee out"], "abc"),
        (["--mpi", "mpirun -x HF_TOKEN=abc -n 2"], "abc"),
        (["--sbatch=--export=ALL,MY_SECRET=abc"], "abc"),
        (["--env", "SSHPASS=hunter2"], "hunter2"),
        (["--api-keys", "hunter2,x"], "hunter2,x"),
        (["--env", "DB_PASSWORD=a${x}b"], "a${x}b"),
        (["--user", "bob:hunter2"], "hunter2"),
        (["--set", "token", "abc"], "abc"),
        (["python3", "-c", 'api_key = "abc"'], "abc"),
        (["--env", "CONFIG=password: abc"], "abc"),
        (["--env", "HEADER=Bearer abc.def"], "abc.def"),
        (['{\\"token\\":\\"abc\\"}'], "abc"),
        (["postgres://me:a/b@db"], "a/b"),
        (["--password", "--abc"], "--abc"),
        (["--hf-token", "--X9abc"], "--X9abc"),
        (["sh", "-c", "app -password abc x"], "abc"),
        (["https://host/file?token=abc,def&x=1"], "abc,def"),
        ([json.dumps({"a": json.dumps({"b": json.dumps({"token": "abc"})})})], "abc"),
        ([json.dumps({"password": 'a"bc'})], 'a\\"bc'),
        ([json.dumps({"credentials": {"id": "abc"}})], '"id": "abc"'),
        ([json.dumps({"secrets": ["abc", "def"]})], '"abc", "def"'),
        (["hf_" + "aB3" * 11], "hf_" + "aB3" * 11),
        (["--env", "WANDB=" + "0a1b" * 10], "0a1b" * 10),
    ],
)
def test_a_secret_is_hidden_and_a_shell_restores_it(words, secret):
    secrets = Secrets({}, words)
    command = secrets.shell_command(["printf", "%s\\n", *words])
    assert secret not in command + " ".join(secrets.in_command(words))
    assert secret in secrets.variables.values()
    assert redacted(command) == command
    restored = subprocess.run(command, shell=True, env=secrets.variables, capture_output=True, text=True)
    assert restored.stdout.splitlines() == words


@pytest.mark.parametrize(
    "words",
    [
        ["--max-tokens", "4096", "--tokenizer=gpt2", "--pad-token-id", "50256"],
        ["--env", "TOKENIZERS_PARALLELISM=false", "--env", "GIT_AUTHOR_NAME=Somebody"],
        ["--sort-key", "latency", "--bypass", "cache", "--stop-tokens", "</s>", "-u", "1000:1000"],
        ["--use-token", "--batch-size", "8", "--password", "--", "sh", "-c", "sort -k 2 -n"],
        ["--key-file", "id.pem", "--no-auth", "input.txt", "--key", "5", "--token=/dev/null"],
        ["--kernel", "_Z13vector_add_32PfS_S_i", "--monkey=banana", "https://host:8080/a@b"],
    ],
)
def test_other_arguments_stay_as_they_are(words):
    assert Secrets({}, words).in_command(words) == words
