"""How much room packed results take, and whether a model reads them as well as plain JSON.

Usage: python -m benchmarks.packing sizes FILE...
       python -m benchmarks.packing ask plain|packed FILE... > ASK.md
       python -m benchmarks.packing score ANSWERS.md FILE...

Each file holds one service's answers, as a JSON object of them by name. `ask` writes 40 questions
on each service's longest list, for a model to answer without tools. A seeded generator draws them
from the data, so they are the same for each form.
"""

import json
import random
import re
import sys
from itertools import cycle, islice
from pathlib import Path

from tools.results.differences import leaves
from tools.results.packing import pack
from tools.text import compact

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMS = {"plain": str, "packed": pack}
LONGEST = 30_000  # Characters of a list that questions are asked on.
INSTRUCTIONS = """Below are tools' results, then 40 questions on them.
Answer by reading alone, with no code or search.
Write one line for each, as `7. ANSWER`, where the answer is one JSON value.
A field `a.b` is the key `b` of the object at the key `a`."""


def answers_in(file):
    return json.loads(Path(file).read_text())


def sizes(*files):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile()
    for file in files:
        texts = [compact(answer) for answer in answers_in(file).values()]
        plain, packed = "".join(texts), "".join(map(pack, texts))
        before, after = (len(tokenizer.encode(text).ids) for text in (plain, packed))
        print(
            f"{Path(file).stem}: {len(texts)} answers, {len(plain):,} characters;",
            f"packed, {len(packed) / len(plain):.2f} of them and {after / before:.2f} in tokens",
        )


def rows_in(value):
    """The longest list of objects that is inside no other list."""
    if isinstance(value, dict):
        return max(map(rows_in, value.values()), key=len, default=[])
    return value if isinstance(value, list) and all(isinstance(x, dict) for x in value) else []


def longest_list(file):
    answers = answers_in(file).values()
    lists = (each for each in answers if len(rows_in(each)) > 5 and len(compact(each)) < LONGEST)
    return max(lists, key=lambda each: len(compact(each)))


def questions(service, answer, chance):
    """Yield questions and their answers: a field that varies, any field, a count, and a search."""
    rows = [{".".join(path): value for path, value in leaves(row)} for row in rows_in(answer)]
    short = [k for k in rows[0] if all(k in row and len(compact(row[k])) < 110 for row in rows)]
    kinds = {key: len({compact(row[key]) for row in rows}) for key in short}
    unique = [key for key in short if kinds[key] == len(rows)]
    name = min(unique, key=lambda key: len(compact(rows[0][key])))
    varying = [key for key in short if kinds[key] > 1 and key != name]
    shared = [key for key in varying if key not in unique]
    while True:
        for keys in (shared, short, varying):
            row, key = chance.choice(rows), chance.choice([k for k in keys if k != name])
            item = f"the item whose `{name}` is {compact(row[name])}"
            yield f"In {service}, what is `{key}` of {item}?", row[key]
        for is_count in (True, False):
            row, key = chance.choice(rows), chance.choice(shared)
            found = [each[name] for each in rows if compact(each[key]) == compact(row[key])]
            having = f"whose `{key}` is {compact(row[key])}"
            if is_count:
                yield f"In {service}, how many items are there {having}?", len(found)
            else:
                yield f"In {service}, list in order the `{name}` of each item {having}.", found


def quiz(files):
    chance = random.Random(1)
    services = [questions(Path(file).stem, longest_list(file), chance) for file in files]
    return [next(each) for each in islice(cycle(services), 40)]


def ask(form, *files):
    print(INSTRUCTIONS)
    for file in files:
        print(f"\n## {Path(file).stem}\n\n{FORMS[form](compact(longest_list(file)))}")
    print("\n## Questions\n")
    for number, (question, _) in enumerate(quiz(files), start=1):
        print(f"{number}. {question}")


def score(answers, *files):
    given = dict(re.findall(r"(?m)^(\d+)\. `?(.*?)`?$", Path(answers).read_text()))
    right = 0
    for number, (question, expected) in enumerate(quiz(files), start=1):
        said = given.get(str(number), "")
        try:
            is_right = json.loads(said) == expected
        except ValueError:
            is_right = False
        right += is_right
        if not is_right:
            print(f"{number}. {question} It is {compact(expected)}, not {said}")
    print(f"{right} of 40")


if __name__ == "__main__":
    {"sizes": sizes, "ask": ask, "score": score}[sys.argv[1]](*sys.argv[2:])
