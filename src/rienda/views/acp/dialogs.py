"""Puts an approval or a question to the person in the editor."""

from acp import Client, schema

from rienda import Answer
from rienda.core.entries import ApprovalRequest, Question
from rienda.views.acp.wire import Json

_DECLINE = "decline"


class Dismissed(Exception):
    """The editor took the dialog down, because the person has stopped the turn."""


async def approve(editor: Client, session: str, request: ApprovalRequest, call: Json) -> Answer:
    options = [schema.PermissionOption(option_id="once", name="Yes, once", kind="allow_once")]
    if request.suggestion:
        name = f"Always in this project: {request.suggestion}"
        options.append(schema.PermissionOption(option_id="always", name=name, kind="allow_always"))
    options.append(schema.PermissionOption(option_id=_DECLINE, name="No", kind="reject_once"))
    chosen = await _choose(editor, session, call, options)
    return Answer(chosen is not None, always=chosen == "always")


async def choose(editor: Client, session: str, question: Question, call: Json) -> str | None:
    """For an editor without forms: each option is a button of a permission request."""
    labels = {f"option-{number}": label for number, label in enumerate(question.options, 1)}
    options = [schema.PermissionOption(option_id=key, name=label, kind="allow_once") for key, label in labels.items()]
    options.append(schema.PermissionOption(option_id=_DECLINE, name="Skip", kind="reject_once"))
    return labels.get(await _choose(editor, session, call, options) or "")


async def fill_in(editor: Client, session: str, question: Question) -> str | None:
    field = schema.ElicitationStringPropertySchema(
        type="string", title="Answer", enum=list(question.options) or None, default=question.draft or None
    )
    form = schema.ElicitationSchema(type="object", properties={"answer": field}, required=["answer"])
    mode = schema.ElicitationFormSessionMode(session_id=session, requested_schema=form)
    response = await editor.create_elicitation(message=question.text, mode=mode)
    answer = (response.content or {}).get("answer") if isinstance(response, schema.AcceptElicitationResponse) else None
    return answer if isinstance(answer, str) else None


async def _choose(editor: Client, session: str, call: Json, options: list[schema.PermissionOption]) -> str | None:
    """Anything but one of the options that allow is a no."""
    asked = schema.ToolCallUpdate.model_validate(call)
    outcome = (await editor.request_permission(session_id=session, tool_call=asked, options=options)).outcome
    if not isinstance(outcome, schema.AllowedOutcome):
        raise Dismissed
    allowing = [option.option_id for option in options if option.option_id != _DECLINE]
    return outcome.option_id if outcome.option_id in allowing else None
