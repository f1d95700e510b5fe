"""The man pages and the shells' completion, against the programs' own help."""

import os
import re
import subprocess

import pytest

from harness.machine import BUILD, ROOT, need_tool, output_of

PROFCTL = BUILD / "bin/profctl"


def commands():
    listing = output_of(PROFCTL, "--help").split("Commands:")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.M)


def options_in_help(*command):
    return set(re.findall(r"^  (?:-\w, |    )?(--[\w-]+)", output_of(*command, "--help"), re.M))


def page(name):
    path = BUILD / "man" / name
    if not path.exists():
        pytest.skip("needs `make man`")
    text = output_of(need_tool("mandoc"), "-Tutf8", "-Owidth=1000", "-Werror", path)
    return re.sub(".\b", "", text)


def test_each_command_has_a_section_with_all_its_options():
    sections = dict(re.findall(r"^   profctl (\w+)(.*?)(?=^ {0,3}\w)", page("profctl.1"),
                               re.M | re.S))
    assert list(sections) == commands()
    for name, text in sections.items():
        assert options_in_help(PROFCTL, name) <= set(re.findall(r"--[\w-]+", text))


def test_the_daemons_page_has_its_options_and_units():
    text = page("profilerd.8")
    options = options_in_help(BUILD / "bin/profilerd")
    units = [path.name.removesuffix(".in") for path in (ROOT / "systemd").glob("profilerd*")]
    assert len(options) >= 5 and len(units) >= 3
    assert not [word for word in [*options, *units] if word not in text]


@pytest.mark.parametrize("name, source, pattern", [
    ("profilerd.conf.5", "daemon/profilerd.conf", r"^#(\w+ = \S+)"),
    ("libprofilerd.3", "client/lib/profilerd.map", r"(profilerd_\w+);"),
    ("profilerd-protocol.7", "docs/protocol.md", r"`([^`\n]+)`"),
])
def test_a_generated_page_loses_nothing_of_its_source(name, source, pattern):
    text = page(name)
    facts = re.findall(pattern, (ROOT / source).read_text(), re.M)
    assert len(facts) > 10 and not [fact for fact in facts if fact not in text]


def bash_offers(line, **environment):
    words = re.findall(r"=|[^ =]+", line) + ([""] if line.endswith(" ") else [])
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        compopt() { echo "$2"; }; typed=${COMP_WORDS[-1]}
        _profctl "$1" "${typed#=}"; printf '%s\\n' "${COMPREPLY[@]}" """
    return set(output_of("bash", "-c", script, "bash", ROOT / "completion/profctl.bash", PROFCTL,
                         *words, env={**os.environ, **environment}).split())


def test_bash_completes_every_command_and_option():
    assert bash_offers(" ") == set(commands())
    for name in commands():
        assert bash_offers(f"{name} --") == options_in_help(PROFCTL, name)


@pytest.mark.parametrize("line, offers", [
    ("help rec", {"record"}),
    ("report --view of", {"offcpu"}),
    ("report --view=s", {"sched"}),
    ("record --flags sched,sa", {"sched,samples"}),
    ("record -o ", {"default"}),
    ("report ", {"default"}),
    ("record --duration ", set()),
    ("record -- sha256s", {"sha256sum"}),
    ("nonsense --", set()),
])
def test_bash_completes_values(line, offers):
    assert bash_offers(line) == offers


def test_running_recordings_are_offered_unless_a_shell_would_act_on_the_name(daemon):
    for name in ["nightly", "n$(true)"]:
        daemon.subscribe(1, pids=[os.getpid()], name=name, label="/file")
    assert bash_offers("stop n", PROFILERD_SOCKET=str(daemon.socket)) == {"nightly"}


@pytest.mark.parametrize("typed, completed", [
    ("rep\t--vi\tof\t", "report --view offcpu"),
    ("report --view=sc\t", "report --view=sched"),
    ("report some\t", "report something.db"),
    ("record -- sha256s\t", "record -- sha256sum"),
])
def test_zsh_completes_at_a_terminal(tmp_path, typed, completed):
    (tmp_path / "_profctl").write_text((ROOT / "completion/profctl.zsh").read_text())
    (tmp_path / "something.db").touch()
    (tmp_path / ".zshrc").write_text("""
        fpath=($PWD $fpath); autoload compinit; compinit -u -D; bindkey -e
        finish() { print -r -- $BUFFER >line; exit }; zle -N finish; bindkey '^M' finish
        PS1=ready""")
    script = """zmodload zsh/zpty; zpty z zsh -d -i
        zpty -r z _ "*ready*"; zpty -wn z "$1"; zpty -r z"""
    subprocess.run([need_tool("zsh"), "-fc", script, "zsh", f"profctl {typed}\r"], cwd=tmp_path,
                   env={"PATH": f"{PROFCTL.parent}:/usr/bin:/bin", "ZDOTDIR": tmp_path,
                        "TERM": "xterm"}, capture_output=True, timeout=60)
    assert (tmp_path / "line").read_text().strip() == f"profctl {completed}"
