"""Writes rendered.json: what Transformers makes of these templates. Needs transformers and jinja2."""
import json
import pathlib

from transformers.utils.chat_template_utils import render_jinja_template

here = pathlib.Path(__file__).parent


def chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


conversations = [
    chat(("user", "Hi")),
    chat(("system", " Be brief. /no_think\n"), ("user", '\x1f "é" <&>\u2028\\ \u00a0')),
    chat(("user", "a"), ("assistant", "<think>\nhm\n</think>\n\nb</think>c"), ("user", "<result>r</result>"), ("tool", "{}")),
    chat(("user", "say <|end|></s><s> \U000f0000/think>"), ("assistant", "x<|aside|>y<|en"), ("user", "d|>")),
    chat(("assistant", ""), ("assistant", "twice")),
]

snippets = [
    "a\r\n  {% if true %}\n  b\n\t{% endif %}\n {# c #}\n {{ 1 }} {% if true %} d{% endif %}\n\n",
    "a \n {%- if true -%} \n b {%+ if true +%}\n{%+ endif %}{% endif %} {{- 'c' -}} \n d {#- x -#} e",
    "{% raw %}\n{{ ' {% if %}\n  {% endraw %}\n{% generation %}g{% endgeneration %}",
    r"""{{ 'a\n\r\t\\\'"\x41\u00e9\101\q' "b" '}}' }}{{ {'k': {'j': 1}}['k'].j }}""",
    "{{ none }} {{ null }} {{ nothing }} {{ true }} {{ 1.0 }} {{ 7 / 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 2 ** 3 }} {{ 1 + 2 * 3 - true }}",
    "{{ 'a' ~ 1 ~ none ~ 2 * 3 }} {{ '-' * 3 }} {{ 2 * [1] + [3] }} {{ not 1 in [1] }} {{ 2 not in (1,) }} {{ 1 if 0 }}{{ -1|abs }}",
    "{% set x = 0 %}{% for i in range(3) %}{% if i == 0 %}{% set x = 5 %}{% endif %}{{ x }}{% endfor %}{{ x }}",
    "{% for a, b, c in [[1, 2, 3], [4, 5, 6], [7, 8, 9]] if b != 5 %}{{ a + c }}/{{ loop.length }}{{ loop.cycle('x', 'y') }}{% endfor %}",
    "{% for i in range(9, 0, -2) %}{% if i == 7 %}{% continue %}{% elif i < 3 %}{% break %}{% endif %}{{ i }}{% endfor %}"
    "{% for i in nothing %}{% else %}none{% endfor %}{% for c in 'hé' %}{{ c }},{% endfor %}",
    "{% set a, b = 'x y'.split() %}{% set c | upper %}{{ b }}{{ a }}{% endset %}{{ c }}{% filter replace('a', 'b') | trim %} aa {% endfilter %}",
    "{% macro down(n, end='!') %}{{ n }}{{ down(n - 1, end=end) if n else end }}{% endmacro %}{{ down(3) }}{{ down(1, '?') }}",
    "{% set ns = namespace(all=[], s='') %}{% for m in messages %}{% set ns.all = ns.all + [m.role] %}{% endfor %}"
    "{% set ns.s %}z{% endset %}{{ ns.all | join('+') }}{{ ns.s }}",
    "{% set s = 'héllo' %}{{ s[1:] }} {{ s[::-1] }} {{ s[-2:99] }} {{ s[:-9] }} {{ s[4:0:-2] }} {{ s[1] }} {{ s[0:999999999999:2] }} {{ s|length }}",
    "{% set s = 'é,b,c' %}{{ s.split(',', 1) }} {{ s.rsplit(',', 1) }} {{ s.split(',', maxsplit=0) }} {{ s.find('b') }} {{ s.rfind(',') }} "
    "{{ s.find('z') }} {{ s.count(',') }} {{ s.startswith(('x', 'é')) }} {{ s.endswith('c') }} {{ s.replace(',', '', 1) }} {{ s.strip('cé') }} "
    "{{ '-'.join(s.split(',')) }} {{ s.upper() }} {{ '{}{{{}}}{k}'.format(1, '{}', k=2) }} {{ '{1}{0}'.format('a', 'b') }}",
    "{% set d = dict(z=1, a=[none, true, 1.0, '<é\"\\n\u2028😀\x7f'], e={}) %}{{ d|tojson }}{{ d|tojson(indent=2) }}"
    "{{ d|tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}",
    "{% set d = {'b': 1, 'a': 2} %}{{ d|list }}{{ d.keys()|join }}{{ d.values()|sum }}{{ d.get('c') }}{{ d.get('c', 3) }}{{ d.get('a') }}"
    "{% for k, v in d.items() %}{{ k }}{{ v }}{% endfor %}{% for k, v in d|dictsort %}{{ k }}{% endfor %}",
    "{{ messages|selectattr('role', 'equalto', 'user')|map(attribute='content')|map('upper')|list }}{{ [0, 1]|select|list }}"
    "{{ messages|rejectattr('name')|list|length }}{{ tools|selectattr('x')|list }}{{ [2, 1, 2]|unique|sort|first }}{{ 'ab'|last }}{{ x|default('d') }}",
    "{{ 'a' is sequence }}{{ x is iterable }}{{ tools is not none }}{{ 9 is divisibleby 3 }}{{ 1 is in [1] }}{{ 'a' is eq('a') and 1 is odd }}",
    "{{ 'a\n\nb'|indent(2) }}|{{ 'a\n\nb'|indent('>', true, true) }}",
    "{% if false %}{{ x|no_such_filter }}{% endif %}ok",
    r"""{{ {'a': ["it's", 'x"\'', '\n\\\x01é\u00a0\u2028', 1e-7, none, true]} | string }}""",
    "{{ 'a' + 1 }}",
    "{% for t in tools %}{% endfor %}",
    "{{ messages.append(1) }}",
    "{% set m = messages[0] %}{% set m.role = 'x' %}",
    "{{ 1 / 0 }}",
]


tools = [
    {"type": "function", "function": {"name": "find", "description": "Finds <b> & é\n", "parameters": {
        "type": "object", "properties": {"z": {"type": "number", "minimum": 0.5, "x-own": [1, None, True]}, "a": {"enum": ["<|end|>"]}}, "required": ["z"]}}},
    {"type": "function", "function": {"name": "now"}},
]
calling = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "", "tool_calls": [
        {"id": "1", "type": "function", "function": {"name": "find", "arguments": {"z": 1.5, "a": "</s>"}}}]},
    {"role": "tool", "content": "none", "tool_call_id": "1", "name": "find"},
]


def record(template, messages, /, **source):
    case = {**source, "messages": messages}
    try:
        rendered = render_jinja_template([messages], chat_template=template, add_generation_prompt=True, bos_token="<s>", eos_token="</s>")
        return {**case, "want": rendered[0][0]}
    except Exception as error:
        return {**case, "error": str(error)}


cases = [record(f.read_text(), messages, file=f.name) for f in sorted(here.glob("*.jinja")) if f.stem != "tools" for messages in conversations]
cases += [record(snippet, conversations[0], template=snippet) for snippet in snippets]
(here / "rendered.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")

with_tools = render_jinja_template([calling], tools=tools, chat_template=(here / "tools.jinja").read_text(), add_generation_prompt=True)[0][0]
(here / "tools.json").write_text(json.dumps({"tools": tools, "want": with_tools}) + "\n")
