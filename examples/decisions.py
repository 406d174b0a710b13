"""State in the journal: the model notes its decisions, and undo, resume and fork keep the list true."""

from rienda import Event, ExtensionAPI


def setup(api: ExtensionAPI) -> None:
    async def decide(decision: str) -> str:
        """Notes a design decision that the user should know about."""
        api.record("decision", decision)
        return "Noted."

    def show(_argument: str = "") -> None:
        api.notify("\n".join(api.records("decision")) or "Nothing has been decided.")

    def count(event: Event) -> None:
        if event.type in ("run_start", "custom", "moved"):
            api.set_status(f"decisions: {len(api.records('decision'))}")

    api.on("event", count)
    api.add_tool(decide)
    api.add_command("decisions", show, "list the decisions so far")
    api.add_key("f5", show, "list the decisions so far")
