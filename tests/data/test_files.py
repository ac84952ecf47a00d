import datetime
import gzip
import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from icl.data.local import Files
from icl.data.readers.encoding import decode
from icl.data.rows import limits
from icl.errors import UserError
from tests.data.writers import WRITERS, notes, read

PLAIN = "question,answer\nWo?,Köln\n"
ROW = '{"question": "Wo?", "answer": "Köln"}'


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-be"),
        PLAIN.encode("utf-32"),
        PLAIN.encode("cp1252"),
        gzip.compress(PLAIN.encode(), mtime=0),
        PLAIN.replace("\n", "\r"),
        PLAIN + "question,answer\n",
        'My 5" quiz, 2024\n\n Question | ANSWER |notes\n||\nWo?|Köln|x\n',
        f"Here is your quiz:\n\n```csv\n{PLAIN}```\n",
        "sep=;\nquestion;answer\nWo?;Köln;;\n",
        ',Question Text,Gold Answer\n0, "Wo?", "Köln"\n',
        "Wo?\t['Köln']\n",
        f"\n\n{ROW}\r\n\r\n",
        f'{{"name": "quiz", "questions": [{ROW}]}}',
        f'{{"first": {ROW}}}',
        '{"question": ["Wo?"], "answer": ["Köln"]}',
        '{" Question": "Wo?", "ANSWERS": {"text": ["Köln"], "answer_start": [0]}}',
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, content):
    [example] = read(tmp_path / "quiz.TXT", content)
    assert (example.question, example.answers, example.context) == ("Wo?", ("Köln",), None)


@pytest.mark.parametrize(
    "content",
    [
        'text\nHi\n"Yes, no"\n',
        "text\nHi\nYes, no\n",
        ',text\n0,Hi\n1,"Yes, no"\n',
        'text,\nHi,\n"Yes, no",\n',
        "text;;\nHi;;\nYes, no;;\n",
    ],
)
def test_a_lone_column_is_read_without_the_unnamed_ones_beside_it(tmp_path, content):
    rows = read(tmp_path / "log.csv", content, variables=("text",), needs_answers=False)
    assert [row.values["text"] for row in rows] == ["Hi", "Yes, no"]


UNLABELLED = {"variables": ("text",), "needs_answers": False}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("text\nHi\n{}\nBye\n", "send the file, text, or call"),
        ("text\nHi\n{}\nBye\n", "sort by date, text, answer"),
        ("text\nHi\n{}\nBye\n", "name,input,output"),
        ('text\nHi\n"{}"\nBye\n', "My table:\nid,text\n1,a\n2,b"),
        ('id,text\n0,Hi\n1,"{}"\n2,Bye\n', "a|text|b"),
        (",text\n0,Hi\n1,{}\n2,Bye\n", "text"),
        ("Text\n\nid,text\n0,Hi\n1,{}\n2,Bye\n", "under a title"),
    ],
)
def test_a_row_that_holds_a_known_name_is_no_header(tmp_path, template, text):
    rows = read(tmp_path / "a.csv", template.format(text), **UNLABELLED)
    assert [row.values["text"] for row in rows] == ["Hi", text, "Bye"]


def test_a_row_of_a_sheet_that_holds_a_known_name_is_no_header(tmp_path):
    rows = [[None, "text", "channel"], [0, "Hi", "text"], [1, "Bye", "mail"]]
    found = read(workbook(tmp_path / "a.xlsx", log=rows), **UNLABELLED)
    assert [row.values["text"] for row in found] == ["Hi", "Bye"]


@pytest.mark.parametrize(
    "texts", [["Hi", "send the file, text, or call"], ["Hi", "mail,text,call"], ["mail, text"]]
)
def test_a_line_that_may_be_a_row_or_the_header_is_refused(tmp_path, texts):
    texts = [*texts, "yes, no, maybe"]
    with pytest.raises(UserError, match=r"line \d could be the header.*columns=\[text\]"):
        read(tmp_path / "a.csv", "\n".join(["text", *texts]), **UNLABELLED)
    rows = read(tmp_path / "a.csv", columns=["text"], **UNLABELLED)
    assert [row.values["text"] for row in rows] == texts


@pytest.mark.parametrize(
    "content",
    [
        "prompt,type,grade\nRefund,complaint,B\nWhere,question,A\nThanks,praise,C\n",
        "prompt,type,grade\nWhere,question,A\nThanks,praise,C\n",
        "prompt, type, grade\nWhere is it, question, A\nThanks, praise, C\n",
        "id;prompt;type;tier\nT1;Hi;other;low\nT2;Where;question;gold\nT3;Bye;other;low\n",
        ",prompt,type\nT1,Hi,other\nT2,Where,question\nT3,Bye,other\n",
        "Questions, 2024\nid,question\n1,Wo?\n",
    ],
)
def test_two_headers_of_one_width_are_refused(tmp_path, content):
    with pytest.raises(UserError, match=r"line \d could be the header"):
        read(tmp_path / "a.csv", content, needs_answers=False)


@pytest.mark.parametrize(
    "content",
    [
        "Questions\nBy Anna\n\nid, question, my notes\n1, Wo?, x\n",
        "Questions,,\nBy Anna,,\nid,query,topic\n1,Wo?,x\n",
        "Questions, 2024\nid;question;topic\n1;Wo?;x\n",
        "Questions, 2024\nid;question\n1;Wo?\n",
        "Questions, 2024, final\nid\tquestion\n1\tWo?\n",
        "Questions,1\nquestion,answer,notes\nWo?,Köln\n",
    ],
)
def test_a_title_that_holds_a_known_name_is_no_header(tmp_path, content):
    [example] = read(tmp_path / "a.csv", content, needs_answers=False)
    assert example.question == "Wo?"


@pytest.mark.parametrize(
    "content",
    [
        'text\n"Two\nlines"\n"Stray\nBye\n',
        'text\n"Two\nlines" \nBye\n',
        'text\n"He said "hi"\nand left"\n',
        'text\tid\n"Two\nlines"\t1\n"Stray\t2\n',
    ],
)
def test_a_stray_quotation_mark_splits_no_cell_into_rows(tmp_path, content):
    with pytest.raises(UserError, match=r"line \d cannot be read.*lines 2 to 3"):
        read(tmp_path / "a.csv", content, **UNLABELLED)


def test_a_lone_column_is_read_without_quoting_only_with_a_warning(tmp_path, caplog):
    rows = read(tmp_path / "a.csv", 'text\n"Help" is by?\n"Open\nBye\n', **UNLABELLED)
    assert [row.values["text"] for row in rows] == ['"Help" is by?', '"Open', "Bye"]
    assert "line 2" in caplog.text and "each line is read as a row" in caplog.text


@pytest.mark.parametrize(
    "text",
    ["007", "NA", "1.10", "TRUE", "nan", "Paris, France", "[1, 2]", "[sic]", '{"a": 1}', '("A")'],
)
def test_a_cell_that_is_no_list_is_one_answer_as_typed(tmp_path, text):
    pd.DataFrame({"question": ["Q"], "answer": [text]}).to_csv(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv")[0].answers == (text,)


@pytest.mark.parametrize(
    ("value", "answers"),
    [
        (["it's", 'a "b", c'], ("it's", 'a "b", c')),
        (np.array(["one", "two's"]), ("one", "two's")),
        ([np.str_("one"), np.str_("two")], ("one", "two")),
        ([1988, 1.5], ("1988", "1.5")),
        ({"text": np.array(["a", "b"], dtype=object), "answer_start": np.array([1])}, ("a", "b")),
        ([{"text": "a", "answer_start": -1}], ("a",)),
        ({"text": [], "answer_start": []}, ()),
    ],
)
def test_lists_are_read_as_pandas_writes_them(tmp_path, value, answers):
    pd.DataFrame([{"question": "Q", "answers": value}]).to_csv(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv")[0].answers == answers


def test_json_may_stand_in_a_markdown_fence(tmp_path):
    assert read(tmp_path / "a.jsonl", f"```json\n{ROW}\n```\n")[0].answers == ("Köln",)


def test_a_json_number_is_its_own_spelling(tmp_path):
    [example] = read(tmp_path / "a.json", '{"id": 0, "question": "Q", "answer": [1.10, 1e3, 0]}')
    assert (example.id, example.answers) == ("0", ("1.10", "1e3", "0"))


def test_quotation_marks_are_text_in_a_tsv_without_quoting(tmp_path):
    found = read(tmp_path / "a.tsv", 'question\tanswer\n"Help" is by?\tThem\n"Open\t5"\n')
    assert [example.question for example in found] == ['"Help" is by?', '"Open']


@pytest.mark.parametrize(
    "rows",
    [
        [('"Open', "a"), ("Between", "b"), ('Six feet 2"', "c")],
        [("Q", '"Open'), ("R", 'shut"')],
        [('"How tall', '5"'), ("R", "b")],
    ],
)
def test_quotation_marks_that_pair_up_by_chance_swallow_no_row(tmp_path, rows):
    content = "".join(f"{question}\t{answer}\n" for question, answer in rows)
    found = read(tmp_path / "a.tsv", "question\tanswer\n" + content)
    assert [(example.question, *example.answers) for example in found] == rows


def test_a_quoted_tsv_keeps_its_tabs_and_line_breaks(tmp_path):
    found = read(tmp_path / "a.tsv", 'question\tanswer\n"x\ty\nz\tw"\ta\n"Two\nlines"\tb\n')
    assert [example.question for example in found] == ["x\ty\nz\tw", "Two\nlines"]


def test_nested_columns_can_be_named(tmp_path):
    row = {"in": {"ask": "Q"}, "out": [{"s": "a"}, {"s": "b"}], "docs": ["first", "second"]}
    names = {"question_column": "in.ask", "answer_column": "out.s", "context_column": "docs.1"}
    [example] = read(tmp_path / "a.jsonl", json.dumps(row), **names)
    assert (example.question, example.answers, example.context) == ("Q", ("a", "b"), "second")


def test_a_workbook_reads_as_it_shows(tmp_path):
    cells = [(7, "000"), (1.1, "0.00"), (0.125, "0%"), (1234, "#,##0"), (True, "General")]
    cells += [(0.1 + 0.2, "General"), (datetime.date(2024, 2, 1), "d/m/yy")]
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Quiz")
    for row in (["A title"], [], ["Question", "Answer"]):
        sheet.append(row)
    for value, style in cells:
        sheet.append(["Q", value, "a note at the side"])
        sheet.cell(sheet.max_row, 2).number_format = style
    book.save(tmp_path / "a.xlsx")
    answers = [example.answers[0] for example in read(tmp_path / "a.xlsx")]
    assert answers == ["007", "1.10", "13%", "1,234", "TRUE", "0.3", "2024-02-01"]
    assert "reads '2024-02-01'" in notes(read(tmp_path / "a.xlsx"))
    with pytest.raises(UserError, match="Did you mean 'Quiz'"):
        read(tmp_path / "a.xlsx", sheet="quiz")


def workbook(path, merged=(), **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def quiz(title, size=5):
    return [["question", "answer"], *([f"{title} {n}?", "a"] for n in range(size))]


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#REF!"])
def test_an_excel_error_is_no_answer(tmp_path, error):
    path = workbook(tmp_path / "a.xlsx", quiz=[*quiz("Q", 1), ["R", error], ["S", "b", error]])
    with pytest.raises(UserError, match=f"row 3: the answer is Excel's error {error}"):
        read(path)
    assert [example.answers for example in read(path, skip_bad_rows=True)] == [("a",), ("b",)]


def test_a_fraction_that_excel_made_a_date_is_refused(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", quiz=[["question", "answer"], ["Half?", datetime.date(2024, 1, 2)]]
    )
    book = openpyxl.load_workbook(path)
    book["quiz"]["B2"].number_format = "d-mmm"
    book.save(path)
    with pytest.raises(UserError, match="Format the cell as Text"):
        read(path)


@pytest.mark.parametrize(
    ("titles", "train", "test"),
    [
        (["train", "test"], "train", "test"),
        (["Test set", "TrainingData"], "TrainingData", "Test set"),
        (["train", "dev", "test"], "train", "test"),
        (["train", "Sheet2"], "train", "Sheet2"),
    ],
)
def test_a_workbook_is_evaluated_on_its_test_sheet(tmp_path, titles, train, test):
    path = str(workbook(tmp_path / "a.xlsx", **{title: quiz(title) for title in titles}))
    for source in (Files(eval=path), Files(eval=path, train=path)):
        data = source.load()
        assert [each.question for each in data.pool] == [f"{train} {n}?" for n in range(5)]
        assert {each.question for each in data.questions} == {f"{test} {n}?" for n in range(5)}
        assert f"questions are those of sheet {test!r}" in notes(data)


def test_a_named_sheet_is_evaluated_with_a_holdout_or_the_training_sheet(tmp_path):
    path = str(workbook(tmp_path / "a.xlsx", train=quiz("T"), one=quiz("O"), two=quiz("W")))
    with pytest.raises(UserError, match=r"dataset.sheet='two'"):
        Files(eval=path).load()
    assert [each.question[0] for each in Files(eval=path, sheet="one").load().pool] == ["O"]
    assert len(Files(eval=path, train=path, sheet="one").load().pool) == 5


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    rows = [["question", "answer", "passage"], ["Q", "a", "P"], ["R"], [], ["S", "b", "O"]]
    found = read(workbook(tmp_path / "a.xlsx", ["C2:C4", "B2:B3"], quiz=rows))
    assert [(e.context, *e.answers) for e in found] == [("P", "a"), ("P", "a"), ("O", "b")]
    rows = [["question", "answer"], ["Q", "a"], [None, "b"]]
    with pytest.raises(UserError, match="row 3: it shares its question with the row above"):
        read(workbook(tmp_path / "a.xlsx", ["A2:A3"], quiz=rows))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (PLAIN.encode("cp1252"), "windows-1252"),
        ("question,answer,output\nQ,a,b\n", "Not used: 'output'"),
        ("question,answer,context\nQ,a,\n", "every passage is blank"),
        ('{"question": "Q", "answer": "[\'a\', \'b\']"}', "is a string, and so one answer"),
    ],
)
def test_a_guess_is_never_silent(tmp_path, caplog, content, warning):
    assert warning in notes(read(tmp_path / "a", content)) + caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["565 °C", "\\frac{a}{b} <<>>|\x1b[0m", "# coding: cp1252 é", "Ã© or é"]
)
def test_text_that_looks_like_noise_keeps_its_encoding(text, encoding):
    assert decode((PLAIN + text * 2).encode(encoding), "a") == PLAIN + text * 2


def test_a_byte_order_mark_outranks_the_named_encoding():
    assert decode("Köln".encode("utf-8-sig"), "a", "cp1251") == "Köln"
    assert decode("Köln".encode(), "a", "cp1252") == "KÃ¶ln"


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [
        (
            "Jakie miasto leży nad Wisłą?,Kraków\nKtóre miasto słynie z włókiennictwa?,Łódź",
            "cp1250",
        ),
        ("Kdo napsal Válku s mloky?,Karel Čapek\nKterá řeka teče Prahou?,Vltava", "cp1250"),
        ("Who?,Søren from Tromsø\nWhat?,naïve crème\nWhere?,São Paulo\nChi?,però è così", "cp1252"),
        ("Какая столица России?,Москва", "cp1251"),
        ("中国的首都是哪里？,北京大学", "gb18030"),
        ("Où est né Molière?,À Paris\nHow much?,£5 or 5 m³", "cp1252"),
    ],
)
def test_a_windows_code_page_is_detected(tmp_path, rows, encoding):
    text = f"question,answer\n{rows}\n"
    assert read(tmp_path / "a.csv", text.encode(encoding)) == read(tmp_path / "b.csv", text)


@pytest.mark.parametrize(
    "name", ["Łódź", "Dvořák", "na Moravě", "Čapek", "Plzeň", "čtyři", "dům", "Gdańsk", "Győr"]
)
def test_a_name_that_is_too_little_to_detect_by_is_refused_and_not_garbled(tmp_path, name):
    with pytest.raises(UserError, match=r"line 2 .*dataset\.encoding=cp1250"):
        read(tmp_path / "a.csv", f"question,answer\nWhich one?,{name}\n".encode("cp1250"))
    assert read(tmp_path / "a.csv", encoding="cp1250")[0].answers == (name,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("question,answer\n", "holds no questions"),
        ("Title\nquestoin;answer\n", "Did you mean 'questoin'? Available: answer, questoin"),
        ("question,answer,Answer\nQ,a,b\n", "two columns are named"),
        ('question,answer\n"Two\nlines",a\n ,b\n', "line 4: the question is empty"),
        ("question,answer\nQ,#N/A\n", "line 2: the answer is Excel's error #N/A"),
        ("question,answer\nQ,\n", "line 2: the answer is blank"),
        ("question,answer\nQ,Paris, France\n", "line 2 has 3 cells"),
        ("question,answer,notes\nQ,a,\nQ,Paris, France,\n", "line 3 has 4 cells"),
        ('question,answer\nQ,"open\nR,b\n', "line 2 cannot be read"),
        ("question,answer\nQ,['it's']\n", "not a readable list"),
        ("question,answer\nQ,['a' 'b' ... 'z']\n", "not a readable list"),
        ("id,question,answer\n1,Q,a\n1,R,b\n", "line 3: the id '1' is used twice"),
        ("question,answer,context\nQ,a,P\nR,b,\n", "1 of 2 rows have no passage"),
        ("question,answer,is_impossible\nQ,a,maybe\n", "true or false"),
        (PLAIN.encode() + b"Q,\xe9\n", "line 3 is not UTF-8"),
        (f'{ROW}\n\n{{"question": "Q", "answer": []}}\n', "line 3: the answer is blank"),
        (f'[\n{ROW},\n{{"question": "Q",\n"answer": NaN}}]', "line 3: the answer is blank"),
        (f'{ROW}\n{{"question": "Q" "answer": "a"}}\n', "line 2, column 18 is not valid JSON"),
        (
            f"{ROW}\n// more\n{ROW}",
            "line 2, column 1 is not valid JSON: Expecting value at '// more'",
        ),
        ('{"question": "\\ud83d", "answer": "a"}', "lone surrogate"),
        ('{"question": "Q", "answer": "a", "answer": "b"}', "the key 'answer' twice"),
        ('{"question": "Q", "answer": {"first": "a"}}', "dataset.answer_column"),
        ('{"story": "P", "questions": ["Q"], "answers": ["a"]}', "the question is not text"),
        (f'{{"train": [{ROW}], "test": [{ROW}]}}', "several sets"),
        ("Ask,Key\nWho?,me\n", "question_column=NAME. Name the answer's too"),
        ("question,A,B,C,correct\nQ,x,y,z,B\n", "no column 'answer'"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"\xd0\xcf\x11\xe0 an old workbook", "Excel (.xlsx)"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, content, message):
    with pytest.raises(UserError, match=re.escape(message)) as caught:
        read(tmp_path / "quiz", content)
    assert str(tmp_path / "quiz") in str(caught.value)


def test_a_missing_file_is_named_with_those_that_exist(tmp_path):
    (tmp_path / "quiz.csv").touch()
    with pytest.raises(UserError, match=r"Did you mean 'quiz\.csv'"):
        read(tmp_path / "quis.csv")


def test_bad_rows_are_skipped_only_on_request_and_counted(tmp_path):
    content = "question,answer,context\nQ,a,P\n,b,P\nR,,P\nS,c,\n"
    found = read(tmp_path / "a.csv", content, skip_bad_rows=True)
    assert len(found) == 1
    assert "left out 2 bad rows" in notes(found)
    assert "1 of 2 rows have no passage" in notes(found)


def test_repeated_rows_get_distinct_ids(tmp_path):
    first, second = read(tmp_path / "a.csv", "question,answer\nQ,a\nQ,a\n")
    assert second.id == f"{first.id}-2"


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"question": "Q" * (limits.MAX_FIELD + 1), "answer": "a"}),
        f"question,answer\n{'Q' * (limits.MAX_FIELD + 1)},a\n",
        "question,answer" + ",x" * limits.MAX_COLUMNS + "\nQ,a\n",
        '{"question": "Q", "answer": ' + "[" * 101 + "]" * 101 + "}\n",
        '{"question": "Q", "answer": ' + "[" * 100_000,
        "question\tanswer\nQ\t['a', " + "[" * 900 + "]" * 901,
    ],
    ids=["json field", "csv field", "columns", "nesting", "endless nesting", "nesting in a cell"],
)
def test_input_past_a_limit_is_refused(tmp_path, content):
    with pytest.raises(UserError, match="limit"):
        read(tmp_path / "a", content)


@pytest.mark.parametrize("name", ["a.csv", "a.JSONL.GZ", "a.xlsx", "a.parquet"])
def test_size_is_counted_after_decompression(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name, [{"question": "Q" * 10_000, "answer": "a"}] * 30)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(UserError, match="limit of 100,000 bytes"):
        read(tmp_path / name)
