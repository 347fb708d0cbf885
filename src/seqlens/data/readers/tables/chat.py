"""Turn the lists of chat messages in a record into plain fields of text.

{"messages": [{"role": "user", "content": "cat"}, {"role": "assistant", "content": "chat"}]}
"""

from collections.abc import Mapping
from typing import Any, TypeGuard

from seqlens.data.readers.tables.table import Unusable

# The fields that hold a whole conversation. Any other list of messages, such as a prompt, is one side of it.
CONVERSATION_KEYS = (
    "messages", "conversations", "conversation", "chat", "dialog", "dialogue", "turns", "contents", "chosen",
)  # fmt: skip

_ROLE_KEYS = ("role", "from")
_CONTENT_KEYS = ("content", "value", "parts", "text")
_MESSAGE_KEYS = frozenset([*_ROLE_KEYS, *_CONTENT_KEYS, "name", "weight", "tool_calls"])
_ROLES = {
    **dict.fromkeys(["user", "human", "prompter"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bot", "ai"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
}

_TOO_LONG = Unusable("a conversation that is not one user's message and one answer (give each exchange a record)")
_MISPLACED = Unusable('a conversation where one text is needed (put it under the key "messages")')
_TOOL_CALL = Unusable("a conversation with a tool call, or with a speaker other than system, user and assistant")
_NOT_TEXT = Unusable("a message with a part that is not text, such as a picture")

Message = Mapping[str, Any]


def unpack_chat(record: object) -> object:
    """Return a record with text in place of its lists of messages. Any other value comes back as it is.

    A conversation, under one of the `CONVERSATION_KEYS` or as a bare list, gives the fields `source` and `target`.
    A list that is only the user's side or only the assistant's, such as a prompt, gives its text under its own key.
    A system message gives the field `system`. Where the messages are not one exchange of text, the fields are
    `Unusable`, with the reason.
    """
    if _is_messages(record):
        record = {"messages": record}
    if not isinstance(record, Mapping):
        return record
    chats = {key: value for key, value in record.items() if _is_messages(value, key)}
    if not chats:
        return record

    fields: dict[str, object] = {}
    others = dict(record)
    key = _conversation_key(record, chats)
    if key is not None:
        fields = _exchange(chats.pop(key))
        del others[key]
    for key, messages in chats.items():
        side = _exchange(messages)
        system = side.pop("system", None)
        if len(side) == 1:
            (others[key],) = side.values()
        elif isinstance(side.get("source"), Unusable):
            others[key] = side["source"]
        else:
            others[key] = _MISPLACED
        if system is not None:
            others.setdefault("system", system)

    for key, value in others.items():
        if str(key).casefold() in fields:  # Many sets say in `source` where a conversation came from.
            key = f"record_{key}"
        fields[key] = value
    return fields


def is_lone_message(value: object) -> bool:
    """Return whether a value is a chat message and nothing more, so that it cannot be a row of a table."""
    return _is_message(value) and _MESSAGE_KEYS.issuperset(value) and _role(value) is not None


def _is_message(value: object) -> TypeGuard[Message]:
    if not isinstance(value, Mapping):
        return False
    return any(key in value for key in _ROLE_KEYS) and any(key in value for key in (*_CONTENT_KEYS, "tool_calls"))


def _is_messages(value: object, key: object = None) -> TypeGuard[list[Message]]:
    """Return whether a value is a list of messages, of which a speaker or the `key` shows that they are a chat."""
    if not isinstance(value, list) or not value or not _is_message(value[0]):
        return False
    if not all(isinstance(item, Mapping) for item in value):
        return False
    return key in CONVERSATION_KEYS or any(map(_role, value))


def _conversation_key(record: Mapping[str, object], chats: dict[str, list[Message]]) -> str | None:
    """Return the key of the conversation that gives the source and the target, unless the record has its own."""
    if "source" in record and "target" in record:
        return None
    for key in CONVERSATION_KEYS:
        if "user" in map(_role, chats.get(key, [])):
            return key
    # Beside other fields, a conversation under another key may be the history that led up to them.
    key = next(iter(chats))
    if record.keys() <= {key, "id"}:
        return key
    return None


def _exchange(messages: list[Message]) -> dict[str, object]:
    """Return those of the fields `source`, `target` and `system` that the messages give."""
    roles = [_role(message) for message in messages]
    if None in roles or any(message.get("tool_calls") or message.get("function_call") for message in messages):
        return {"source": _TOOL_CALL, "target": _TOOL_CALL}
    if [role for role in roles if role != "system"] not in (["user", "assistant"], ["user"], ["assistant"]):
        return {"source": _TOO_LONG, "target": _TOO_LONG}

    fields: dict[str, object] = {}
    for role, field in [("user", "source"), ("assistant", "target"), ("system", "system")]:
        said = [message for message, speaker in zip(messages, roles, strict=True) if speaker == role]
        if said:
            fields[field] = _text([_first(message, _CONTENT_KEYS) for message in said])
    return fields


def _role(message: Message) -> str | None:
    return _ROLES.get(str(_first(message, _ROLE_KEYS)).strip().casefold())


def _first(message: Message, keys: tuple[str, ...]) -> object:
    """Return the first value under these keys. In Parquet, a message has every key, and those it lacks are null."""
    for key in keys:
        if message.get(key) is not None:
            return message[key]
    return None


def _text(contents: list[object]) -> str | Unusable:
    """Join the contents of messages, each of which is a text or a list of parts, with line breaks."""
    texts = []
    for content in contents:
        if content is None:
            continue
        parts = content if isinstance(content, list) else [content]
        for part in parts:
            if isinstance(part, Mapping):
                part = _first(part, ("text", "value"))
            if not isinstance(part, str):
                return _NOT_TEXT
            texts.append(part)
    return "\n".join(texts)
