"""A rule is refused with a UsageError, or else a deny catches all that the same rule would allow."""

from rienda.core.effects import Execute
from rienda.core.errors import UsageError
from rienda.policy.rules import Rule

WORDS = [
    *("git", "push", "fetch", "origin", "main", "rm", "-rf", "A=1", "*", "**", "?", "[", "]", "!", "^", "-", "/", "~"),
    *("example.com", ".", "..", ":", "::1", "443", "99999", "²", "é", "localhost", "unix:", "http://", "@", "#"),
    *(" ", " ", ",", "'", '"', "''", "\\", "(", ")", "\n", "\0", "$"),
]


def check(source):
    text = f"{source.pick(['bash', 'read', 'write', 'network', 'git', 'mcp__*'])}({source.text(most=12)})"
    try:
        rule = Rule.parse(source.give(text), "/work", "/home")
    except UsageError:
        return
    words = tuple(source.text().replace("\0", "").split(" "))
    command = Execute(" ".join(words), words)
    assert rule.catches("bash", command) or not rule.permits("bash", command)
    rule.might_catch(command)
    if rule.command:
        assert rule.permits("bash", Execute(text, rule.command))
    if rule.glob:
        rule.glob.matches("/".join(("/work", *words)))
