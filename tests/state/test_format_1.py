"""A journal in format 1, as it is on people's disks. It must always resume, so never edit these lines."""

from support.project import play

JOURNAL = """\
{"type":"session","id":"0123456789ab","time":1798885000.1,"version":1}
{"type":"run_start","seq":1,"id":"a","time":1798885000.2,"model":"openai/m"}
{"type":"prefix","seq":2,"id":"b","parent":"a","time":1798885000.2,"system":"Be brief.","tools":[]}
{"type":"user","seq":3,"id":"c","parent":"b","time":1798885000.2,"text":"Fix it."}
{"type":"assistant","seq":4,"id":"d","parent":"c","time":1798885001.0,"parts":[\
{"type":"reasoning","text":"Hm.","opaque":{"field":"reasoning"}},{"type":"text","text":"Looking."},\
{"type":"call","id":"one","name":"read","arguments":"{}"},{"type":"call","id":"two","name":"bash","arguments":"{}"}],\
"model":"openai/m","stop":"done","usage":{"input":9,"cache_read":0,"cache_write":0,"output":5,"cost":null}}
{"type":"call_start","seq":5,"id":"e","parent":"d","time":1798885001.1,"call_id":"one","name":"read","subject":"a"}
{"type":"tool_result","seq":6,"id":"f","parent":"e","time":1798885001.2,"call_id":"one","name":"read","text":"A.",\
"seen":[["/shop/a","2#0"]]}
{"type":"call_start","seq":7,"id":"g","parent":"f","time":1798885001.3,"call_id":"two","name":"bash","subject":"b"}
"""


async def test_it_resumes_whole(tmp_path):
    (path := tmp_path / "old.jsonl").write_text(JOURNAL)
    run = await play(None, journal=path)
    *earlier, interrupted, _ = (message.text for message in run.model.requests[0].messages)
    assert (earlier, "outcome is unknown" in interrupted) == (["Fix it.", "Looking.", "A."], True)
    assert (run.result.session, run.notices) == ("0123456789ab", [])
    assert path.read_text().startswith(JOURNAL)
