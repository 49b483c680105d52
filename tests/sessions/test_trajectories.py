from tests.sessions.builders import assistant, calls, chained, exported, read, records_of, texts, user


def trajectory(*steps, **fields):
    return {"schema_version": "ATIF-v1.7", "steps": list(steps)} | fields


def step(source, message, **fields):
    return {"source": source, "message": message} | fields


def feedback(text):
    return {"results": [{"content": text}]}


CALL = [{"tool_call_id": "1", "function_name": "look", "arguments": None}]


def test_copied_context_is_history_but_not_work(tmp_path):
    copied = step("agent", "b", tool_calls=CALL, observation=feedback("c"), is_copied_context=True)
    summed = step("agent", "d", llm_call_count=2, metrics={"prompt_tokens": 9})
    (session,) = read(tmp_path, [trajectory(step("user", "a"), copied, summed)])
    (request,) = session.requests
    assert (texts(request.messages), request.recorded_tokens, session.tool_calls) == (list("abc"), None, {})


def test_a_compaction_step_replaces_the_history(tmp_path):
    extra = {"context_management": {"type": "compaction", "boundary": "replace"}}
    steps = (
        step("user", "a"),
        step("agent", "b", observation=feedback("c")),
        step("system", "Compacted", extra=extra, observation=feedback("S")),
    )
    (session,) = read(tmp_path, [trajectory(*steps, step("agent", "d"))])
    assert (texts(session.requests[1].messages), texts(chained(session))) == (["S"], list("abcd"))


def test_embedded_sub_agents_and_steps_without_a_model(tmp_path):
    child = trajectory(
        step("user", "x"), step("agent", "y"), step("agent", "", tool_calls=CALL, llm_call_count=0)
    )
    sessions = read(
        tmp_path, [trajectory(step("user", "a"), step("agent", "b"), subagent_trajectories=[child])]
    )
    assert [(len(session.requests), session.subagent) for session in sessions] == [(1, False), (1, True)]
    assert calls(sessions) == {"look": 1}


def test_an_agents_own_notes_are_not_sent(tmp_path):
    sent = exported(read(tmp_path, records_of("swe-agent.traj")))[-1]["messages"]
    assert {key for message in sent for key in message} == {"role", "content", "tool_calls", "tool_call_id"}
    answer = assistant("b") | {"extra": {"response": {"usage": {"prompt_tokens": 9}}}}
    mini = {
        "info": {},
        "trajectory_format": "mini-swe-agent-1",
        "messages": [user("a"), answer, {"role": "exit"}],
    }
    (request,) = read(tmp_path, [mini])[0].requests
    assert (request.reply.text, request.recorded_tokens) == ("b", 9)
