"""A stand-in for Claude Code that does what each message tells it to."""

import json

import psutil

from bridge.rules.values import Reason
from bridge.turns.states import State
from tests.process.phone import NO_PAUSE, open_question, reply
from tests.process.stand_ins import fake_cli
from tests.rig import until

# With tools, it obeys the last `do:VERB,ARGUMENT,…` in a prompt, and keeps a diary of what it was given.
CLAUDE = r"""
import queue, re, threading
if sys.argv[1:] == ['auth', 'status']:
    sys.exit()
if '--system-prompt' in sys.argv:  # It is a guest's. It makes the cued calls, and says what follows the last `guest:`.
    prompt = json.loads(input())['message']['content'][-1]['text']
    with open(DIARY, 'a') as diary:
        diary.write(json.dumps(['guest', prompt]) + '\n')
    said = re.findall(r'guest:(\S+)', 'guest:Hello. ' + prompt)[-1].replace('+errand', ' <clawchat:errand/>')
    said = re.sub(r'\+lines(\d+)', r' <clawchat:errand lines="\1"/>', said)
    print(json.dumps({'subtype': 'init', 'tools': [], 'session_id': 'guests'}))
    for tool, keys in json.load(open(DIARY + '.calls')) if os.path.exists(DIARY + '.calls') else []:
        call = {'id': 1, 'method': 'tools/call', 'params': {'name': tool, 'arguments': keys}}
        asked = {'subtype': 'mcp_message', 'message': call}
        if tool[0].isupper():
            asked = {'subtype': 'can_use_tool', 'tool_name': tool, 'input': keys}
        print(json.dumps({'type': 'control_request', 'request_id': 'r', 'request': asked}), flush=True)
        got = json.loads(sys.stdin.readline() or sys.exit())['response']['response']
        got = got.get('behavior') or json.loads(got['mcp_response']['result']['content'][0]['text'])
        with open(DIARY + '.results', 'a') as results:
            results.write(json.dumps(got) + '\n')
    print(json.dumps({'type': 'result', 'result': said}), flush=True)
    sys.stdin.read()
    sys.exit()
if '--permission-prompt-tool' not in sys.argv:
    sys.exit('only a live session is expected')
session = sys.argv[sys.argv.index('--resume') + 1] if '--resume' in sys.argv else f'session-{os.getpid()}'
prompts, verdicts = queue.Queue(), queue.Queue()

def note(kind, value):
    with open(DIARY, 'a') as diary:
        diary.write(json.dumps([kind, value]) + '\n')

def emit(kind, **rest):
    print(json.dumps({'type': kind, 'session_id': session} | rest), flush=True)

def listen():
    for line in map(json.loads, sys.stdin):
        if line['type'] == 'user':
            note('prompt', line['message']['content'][0]['text'])
            prompts.put(line)
        elif line['type'] == 'control_request' and line['request']['subtype'] == 'initialize':
            listed = {'commands': [{'name': 'ship'}]}
            emit('control_response', response={'request_id': line['request_id'], 'response': listed})
        elif line['type'] == 'control_response':
            note('verdict', line['response']['response']['behavior'])
            verdicts.put(line['response']['response'])
    if not os.path.exists(DIARY + '.stubborn'):
        os._exit(0)

def request(tool, **arguments):
    emit('control_request', request_id='r', request={'subtype': 'can_use_tool', 'tool_name': tool, 'input': arguments})

def decided(tool, **arguments):
    request(tool, **arguments)
    return verdicts.get()

def child(**options):
    note('child', subprocess.Popen(['sleep', '200'], start_new_session=True, **options).pid)

note('start', {'pid': os.getpid(), 'cwd': os.getcwd(), 'argv': sys.argv, 'turn': os.environ.get('CLAW_TURN')})
threading.Thread(target=listen, daemon=True).start()
while True:
    taken = [prompts.get()]
    asked_for = taken[0]['message']['content'][0]['text']
    verb, *words = re.findall(r'do:(\S+)', 'do:say ' + asked_for)[-1].split(',')
    emit('system', subtype='init', slash_commands=['compact', 'ship'])
    result = {'result': ' '.join(words)}
    if verb == 'run':
        result['result'] = ' '.join(decided('Bash', command=word)['behavior'] for word in words)
    elif verb == 'tool':
        result['result'] = decided(words[0], file_path=words[1])['behavior']
    elif verb == 'plan':
        result['result'] = decided('ExitPlanMode', plan='Paint it red.')['behavior']
    elif verb == 'choose':
        asked = {'question': 'Which colour?', 'options': [{'label': word} for word in words]}
        result['result'] = decided('AskUserQuestion', questions=[asked])['updatedInput']['answers']['Which colour?']
    elif verb == 'regret':
        request('Bash', command='regretted')
        while not os.path.exists(DIARY + '.regret'): time.sleep(0.01)
        emit('control_cancel_request', request_id='r')
    elif verb == 'work':
        emit('assistant', message={'content': [{'type': 'tool_use', 'name': 'Bash', 'input': {'command': words[0]}}]})
        child(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        taken.append(prompts.get())
    elif verb == 'detach':
        child()
    elif verb == 'job':
        emit('system', subtype='task_started', task_id='t')
    elif verb == 'junk':
        os.write(1, b'warning\n\xff\xfe\n{"type": \n[1]\n{"type": "assistant", "message": 7}\n')
        emit('news_from_a_later_release', subtype=[])
    elif verb == 'die':
        sys.exit('out of memory')
    elif verb == 'hang':
        time.sleep(200)
    elif verb == 'late':
        while prompts.empty(): time.sleep(0.01)
    elif verb == 'edit':
        call = {'type': 'tool_use', 'id': 'e', 'name': 'Write', 'input': {'file_path': words[0]}}
        emit('assistant', message={'content': [call]})
        pathlib.Path(words[0]).write_text(words[1])
        emit('user', message={'content': [{'type': 'tool_result', 'tool_use_id': 'e'}]})
    if verb == 'sh' or (verb == 'edit' and words[2:]):
        emit('assistant', message={'content': [{'type': 'tool_use', 'name': 'Bash', 'input': {'command': './script'}}]})
        subprocess.run(open(DIARY + '.sh').read(), shell=True)
    elif verb == 'ask':
        result['result'] = ' '.join(decided(tool, **keys)['behavior'] for tool, keys in json.load(open(DIARY + '.ask')))
    elif verb == 'wait':
        while not os.path.exists(DIARY + '.' + words[0]): time.sleep(0.01)
    elif verb == 'long':
        result['result'] = '\n\n'.join(word + ' ' + 'x' * 3900 for word in words)
    elif verb == 'where':
        note('where', [int(words[0]), os.getcwd()])
    elif verb == 'flaky':
        is_mended = os.path.exists(DIARY + '.mended')
        result = {'is_error': not is_mended, 'result': 'mended' if is_mended else 'No credit.'}
        for end in [] if is_mended else words:
            emit('rate_limit_event', rate_limit_info={'status': 'rejected', 'resetsAt': int(end)})
    elif verb == 'busy':
        while not os.path.exists(DIARY + '.rest'):
            note('step', 1)
            emit('assistant', message={'content': [{'type': 'tool_use', 'name': 'Read', 'input': {}}]})
            time.sleep(0.02)
    elif verb == 'retry':
        while True:
            emit('system', subtype='api_retry', attempt=1, error_status=529, error='overloaded')
            time.sleep(0.05)
    elif verb == 'logout':
        result = {'is_error': True, 'result': 'Not logged in. Please run /login'}
    usage = {'input_tokens': 70, 'output_tokens': 4}
    emit('result', user_message_uuids=[line['uuid'] for line in taken], usage=usage, **result)
    if verb == 'job':
        while not os.path.exists(DIARY + '.job'): time.sleep(0.01)
        emit('system', subtype='task_notification', task_id='t')
        emit('system', subtype='compact_boundary')
        emit('result', origin={'kind': 'task-notification'}, result='The job has ended.')
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Claude:
    def __init__(self, rig):
        self._rig, self._diary = rig, rig.folder / "diary"
        self._diary.touch()
        fake_cli(rig, "claude", f"DIARY = {str(self._diary)!r}\n{CLAUDE}")
        rig.patch(NO_PAUSE)

    def noted(self, kind):
        lines = self._diary.read_text().split("\n")[:-1]
        return [value for found, value in map(json.loads, lines) if found == kind]

    def cue(self, name, content=""):
        self._diary.with_suffix(f".{name}").write_text(content)

    def running(self):
        return [start["pid"] for start in self.noted("start") if is_alive(start["pid"])]

    def option(self, flag):
        argv = self.noted("start")[-1]["argv"]
        return argv[argv.index(flag) + 1] if flag in argv else None

    def turn(self, text, *answers):
        """Sends a message, answers the questions that it brings, and returns the agent's reply."""
        rig = self._rig
        until(lambda: not open_question(rig))
        said = rig.tell(text)
        for subject, answer in answers:
            self.asks_about(subject)
            reply(rig, answer)
        rig.expect(said, State.ANSWERED)
        return rig.said()[-1]

    def guest_calls(self, *calls, sender=None, group=None):
        """Has a guest's run make these calls, each a tool and its keys, and returns their results."""
        results = self._diary.with_suffix(".results")
        results.write_text("")
        self.cue("calls", json.dumps(calls))
        self._rig.expect(
            self._rig.call_out(sender or self._rig.world.friend, "please", group), State.ANSWERED
        )
        return [*map(json.loads, results.read_text().splitlines())]

    def asks_about(self, subject):
        until(lambda: subject in open_question(self._rig))


def command(rig, line):
    before = len(rig.said(rig.world.direct))
    rig.expect(rig.tell(line), Reason.COMMAND)
    return until(lambda: rig.said(rig.world.direct)[before:])[0]
