"""What a refusal or a notice advises works when it is followed, in real studies under the default policy.

Each case provokes a message once. Each way that the message offers is then followed in a copy of the study as the
message left it, so no way profits from another. The types of model have their cases in private/test_regression.py.
"""

import copy
import functools
import re
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from tests.support.enrolled import Enrolled, edit, halves, ok
from tests.support.private_studies import blobs, enrol, rings
from tests.support.studies import run
from tests.support.watched import configure

TRAIN, TUNE, COMPARE = (f"{command} --kernel linear" for command in ("train hub", "tune hub", "compare hub site-0"))
FIGURE = r"([\d.,]*\d)"


def clinic(rows=1000, **shape):
    """Text columns, so that there is something to group folds by."""
    at = np.arange(rows)
    return blobs(rows, **shape).assign(doctor=[f"d{each}" for each in at % 20], ward=[f"w{each}" for each in at % 3])


def weighted(rows=600):
    return blobs(rows).assign(
        visit=np.arange(rows), weight=1 + np.arange(rows) % 3, code=[f"c{n}" for n in range(rows)]
    )


def sites(root, change):
    """`change` makes the south's table unlike the north's."""
    north, south = halves(blobs(600).assign(grade=np.arange(600) % 3)).values()
    return Enrolled(root, {"north": north, "south": change(south)}, allow=None)


def holders(root, change, partition="vertical", without="x3"):
    frame = blobs(1000).assign(id=np.arange(1000))
    return Enrolled(
        root, {"north": frame.drop(columns=without), "south": change(frame[["id", "x3"]], frame)}, partition, allow=None
    )


def codes(rows):
    """Its one column has 50 equally common levels."""
    return pd.DataFrame({"code": [f"c{row % 50}" for row in range(rows)], "label": np.arange(rows) // 50 % 2})


STUDIES = {
    "sites": lambda root: enrol(root, clinic()),
    "plain": lambda root: enrol(root, blobs(600)),
    "vertical": lambda root: enrol(root, clinic(), "vertical"),
    "arbitrary": lambda root: enrol(root, blobs(1000), "arbitrary"),
    "only the label": lambda root: holders(root, lambda _, frame: frame[["id", "label"]], without="label"),
    "three classes": lambda root: enrol(root, blobs(900, shares=(0.3, 0.3, 0.4))),
    "small": lambda root: enrol(root, blobs(96)),
    "wide": lambda root: enrol(root, blobs(96, columns=160)),
    "many columns": lambda root: enrol(root, blobs(300, columns=12)),
    "rings": lambda root: enrol(root, rings(300)),
    "large units": lambda root: enrol(root, rings(300).assign(x0=lambda frame: 1e9 * frame.x0)),
    "three sites": lambda root: enrol(root, blobs(600), parties=3),
    "weighted": lambda root: Enrolled(root, halves(weighted()), allow=None),
    "quantity": lambda root: enrol(root, blobs(600).assign(label=lambda frame: frame.x0 + frame.x1)),
    "one rare class": lambda root: enrol(root, blobs(1000).assign(label=np.where(np.arange(1000) % 50, "well", "ill"))),
    "no signal": lambda root: enrol(root, blobs(4000, shares=(0.85, 0.15), apart=0)),
    "codes": lambda root: enrol(root, codes(2000)),
    "renamed": lambda root: sites(root, lambda south: south.rename(columns={"x3": "X3_south"})),
    "coded": lambda root: sites(root, lambda south: south.assign(grade=south.grade.map(dict(enumerate("abc"))))),
    "unlabelled": lambda root: sites(root, lambda south: south.assign(label=south.label.mask(south.index == 400))),
    "other ids": lambda root: holders(root, lambda own, _: own.assign(id=[f"{each:05}" for each in own.id])),
    "two owners": lambda root: holders(root, lambda _, frame: frame[["id", "x2", "x3"]], "arbitrary"),
}


def command(study, line):
    """Run a command line in which `hub`, and any word that starts with @, is a path in the study's folder."""
    words = ["@hub" if word == "hub" else word for word in shlex.split(line)]
    with study.serving():
        return run(*(study.root / word[1:] if word[0] == "@" else word for word in words))


# What an owner or the analyst may change before the next command. Each takes the study, and the advice's figures.


def owners(**settings):
    """Every owner edits party.toml. A setting of `...` takes the advice's figure."""

    def change(study, *figures):
        for party in study.parties:
            configure(party, **{name: float(figures[0]) if value is ... else value for name, value in settings.items()})

    return change


def mapped(entry, parties="south"):
    def change(study):
        for path in study.root.glob(f"{parties}/party.toml"):
            path.write_text(f"{path.read_text()}\n[columns]\n{entry}\n")

    return change


def south_edits(changed):
    def change(study):
        changed(pd.read_csv(table := study.root / "south-0.csv")).to_csv(table, index=False)

    return change


def more_rows(make, rows=None):
    def change(study, *figures):
        for at, half in enumerate(halves(make(rows or int(figures[0]))).values()):
            half.to_csv(study.root / f"site-{at}-0.csv", index=False)

    return change


def amended(text, *, joined=True):
    def change(study):
        (study.root / "terms.toml").write_text(text)
        ok("study", "amend", study.coordinator, "--dictionary", study.root / "terms.toml")
        if joined:
            study.join_all()

    return change


def regrouped(study):
    cards = [party / f"{party.name}.card.toml" for party in study.parties]
    shutil.rmtree(study.coordinator)
    ok("study", "create", study.coordinator, *cards, "--split", "horizontal", "--label", "label", "--group", "k0")
    study.join_all()


def ran(*lines):
    def change(study, *_):
        for line in lines:
            result = command(study, line)
            assert result.code == 0, result.err

    return change


def both(*changes):
    def change(study, *figures):
        for each in changes:
            each(study, *figures)

    return change


def wrote(name, text):
    return lambda study: (study.root / name).write_text(text)


def dropping(columns):
    """The flag that leaves so many of a table's first columns."""
    return lambda kept=4: "--drop " + ",".join(f"x{at}" for at in range(int(kept), columns))


@dataclass
class Way:
    """`advice` is a pattern in the message. Its groups fill the {} in `line`, and are passed to `first`."""

    advice: str
    line: str | Callable[..., str] | None = None  # None repeats the command.
    first: Callable[..., object] = lambda *_: None


class Case:
    def __init__(self, study, line, cause, *ways, first=lambda _: None, code=2):
        self.study, self.line, self.cause, self.ways, self.first, self.code = study, line, cause, ways, first, code


KERNEL, EXACT = owners(allow="kernel"), owners(allow="exact-model")
STRICT = owners(dp_delta=1e-12)  # By default, noise would name some rare level once in 100,000 runs.
NAMED = ran(f"{TRAIN} --name first")
OUTSIDE = "fit @site-0-0.csv --label label --kernel linear --model @own.ppsvm"
EVALUATE = "evaluate @own.ppsvm hub"
REGROUP = 'with --group, which a study takes in "ppsvm study create"'
AS_STUDY = "Train it with the study's dictionary and --group"


def not_offered(flags, instead):
    """`instead` is the first advice, and the flags that follow it."""
    return Case(
        "weighted",
        f"train hub {flags}",
        "is not offered under --disclose model",
        Way(instead[0], f"train hub {instead[1]}"),
        Way(
            "needs --disclose kernel, to which every party must consent", f"train hub {flags} --disclose kernel", KERNEL
        ),
    )


POLICY = {
    **{
        f"--disclose {mode}": Case(
            "plain",
            f"{TRAIN} --disclose {mode}",
            f"refuses --disclose {mode}",
            Way("Use (--disclose model)(?: and no --solver)?, or ask", f"{TRAIN} {{}}"),
            Way(f'consider allow = "{mode}".* Every party would need that in its party.toml', first=owners(allow=mode)),
            code=3,
        )
        for mode in ("exact-model", "kernel")
    },
    "an exact description": Case(
        "plain",
        "describe hub --disclose exact-model",
        "refuses --disclose exact-model",
        Way("Use (--disclose model), or ask", "describe hub {}"),
        Way('consider allow = "exact-model"', first=EXACT),
        code=3,
    ),
    **{
        f"no budget to {line.split()[0]}": Case(
            "plain",
            line,
            "site-0, site-1: its privacy budget does not cover",
            Way(f"Use --dp-epsilon {FIGURE} or less", f"{line} --dp-epsilon {{}}"),
            Way(f"ask each one's owner to consider dp_epsilon = {FIGURE} in party.toml", first=owners(dp_epsilon=...)),
            first=both(ran(OUTSIDE), owners(dp_epsilon=budget)),
            code=3,
        )
        for line, budget in [
            (TRAIN, 8.0),
            (f"{TUNE} --C 1,10", 8.0),
            (COMPARE, 12.0),
            ("describe hub", 6.0),
            (EVALUATE, 2.0),
        ]
    },
    "too little budget for any job": Case(
        "plain",
        TRAIN,
        r"one more job may have epsilon 0\.02\. Ask",
        Way(f"consider dp_epsilon = {FIGURE} in party.toml", first=owners(dp_epsilon=...)),
        first=owners(dp_epsilon=0.02),
        code=3,
    ),
    "an id as categories": Case(
        "weighted",
        f"{TRAIN} --keep code",
        'refused to read column "code" as categories',
        Way("Leave it out of --keep", TRAIN),
        Way("every party that holds it to consider allow_id_categories = true", first=owners(allow_id_categories=True)),
        code=3,
    ),
    "too many weights": Case(
        "wide",
        f"{TRAIN} --disclose exact-model",
        "refused a linear model of 161 weights",
        Way(
            f"At most {FIGURE} are allowed. Use --drop",
            lambda most: f"{TRAIN} --disclose exact-model {dropping(160)(int(most) - 1)}",
        ),
        Way("or --kernel rbf", "train hub --disclose exact-model --kernel rbf"),
        Way(f"consider min_rows_per_weight = {FIGURE} in party.toml", first=owners(min_rows_per_weight=...)),
        first=EXACT,
        code=3,
    ),
    "terms that no party has joined": Case(
        "plain",
        TRAIN,
        "study.toml",
        Way("have every party join it", first=Enrolled.join_all),
        first=amended('positive = "k0"', joined=False),
        code=3,
    ),
}

SIZES = {
    "too few rows": Case(
        "wide",
        TRAIN,
        "96 rows are too few for 160 columns",
        Way(f"It would take {FIGURE} rows", first=more_rows(functools.partial(blobs, columns=160))),
        Way(rf"at most {FIGURE} columns \(--drop\)", lambda most: f"{TRAIN} {dropping(160)(most)}"),
        Way(f"--dp-epsilon {FIGURE} with budgets that cover it", f"{TRAIN} --dp-epsilon {{}}", owners(dp_epsilon=...)),
        Way("or (--disclose exact-model) with (--kernel rbf), to which every party must", "train hub {} {}", EXACT),
    ),
    "too small an epsilon": Case(
        "plain",
        f"{TRAIN} --dp-epsilon 0.1",
        "600 rows are too few for 4 columns",
        Way(f"It would take {FIGURE} rows", first=more_rows(blobs)),
        Way(f"--dp-epsilon {FIGURE} with", f"{TRAIN} --dp-epsilon {{}}"),
        Way("or (--disclose exact-model) and no --dp-epsilon", f"{TRAIN} {{}}", EXACT),
    ),
    "too small an epsilon to describe": Case(
        "plain",
        "describe hub --dp-epsilon 0.05",
        "600 rows are too few for 4 columns",
        Way(f"It would take {FIGURE} rows", first=more_rows(blobs)),
        Way(f"--dp-epsilon {FIGURE} with", "describe hub --dp-epsilon {}"),
        Way("or (--disclose exact-model) and no --dp-epsilon", "describe hub {}", EXACT),
    ),
    "too small an epsilon to compare": Case(
        "plain",
        f"{COMPARE} --dp-epsilon 0.2",
        "300 rows of that party alone are too few for 4 columns",
        Way(f"It would take {FIGURE} rows", first=more_rows(lambda rows: blobs(2 * rows))),
        Way(rf"or --dp-epsilon {FIGURE} with budgets that cover it\.", f"{COMPARE} --dp-epsilon {{}}"),
    ),
    "no level can be named": Case(
        "codes",
        f"{TRAIN} --dp-epsilon 0.3",
        "There is nothing to train on",
        Way("Use more rows", first=more_rows(codes, 100_000)),
        Way("a larger --dp-epsilon", f"{TRAIN} --dp-epsilon 20"),
        first=both(STRICT, amended("[columns.label]\nclasses = [0, 1]")),
    ),
    "too high a degree": Case(
        "rings",
        "train hub --kernel poly --degree 60",
        "a polynomial kernel of degree 60 is too large",
        Way("Lower --degree", "train hub --kernel poly --degree 2"),
        Way("or use (--kernel rbf)", "train hub {}"),
    ),
    "a polynomial of unscaled columns": Case(
        "large units",
        "train hub --kernel poly --scale none --gamma 1",
        "a polynomial kernel of degree 3 is too large",
        Way("Lower --degree", "train hub --kernel poly --scale none --gamma 1 --degree 1"),
        Way("or use (--scale standard)", "train hub --kernel poly --gamma 1 {}"),
        Way("or (--kernel rbf)", "train hub --scale none --gamma 1 {}"),
    ),
}

LABELS = {
    "a quantity as classes": Case(
        "quantity",
        TRAIN,
        "enough rows at one party to be named under noise",
        Way('If the label "label" is a quantity, use (--type epsilon-svr)', f"{TRAIN} {{}}"),
    ),
    "a class too rare to be named": Case(
        "one rare class",
        f"{TRAIN} --dp-epsilon 0.3",
        "enough rows at one party to be named under noise",
        Way("use a larger --dp-epsilon", f"{TRAIN} --dp-epsilon 25"),
        Way(
            'list its classes in a dictionary for "ppsvm study amend"',
            first=amended('[columns.label]\nclasses = ["well", "ill"]'),
        ),
        first=STRICT,
    ),
    "classes as a quantity": Case(
        "plain",
        f"{TRAIN} --type epsilon-svr",
        "not a usable number",
        Way("For classes use (--type c-svc)", f"{TRAIN} {{}}"),
    ),
    "a row without a label": Case(
        "unlabelled",
        TRAIN,
        "has no label in at least one row",
        Way("should fill", first=south_edits(lambda south: south.fillna("k0"))),
        Way("or remove such rows", first=south_edits(pd.DataFrame.dropna)),
    ),
    "a threshold for three classes": Case(
        "three classes",
        f"{TRAIN} --sensitivity 0.8",
        "need two classes, and there are 3",
        Way("Leave them out and use (--class-weight balanced)", f"{TRAIN} {{}}"),
        Way(REGROUP, first=regrouped),
    ),
    "an event among three classes": Case(
        "three classes",
        f"{TRAIN} --positive k0",
        "must be one of two classes",
        Way("Name none", TRAIN),
        Way(REGROUP, first=regrouped),
    ),
    "an event that is no class": Case(
        "plain",
        f"{TRAIN} --positive yes",
        "must be one of two",
        Way('The classes are: "(.*?)"', f"{TRAIN} --positive {{}}"),
    ),
    "a weight for no class": Case(
        "plain",
        f"{TRAIN} --class-weight yes=2",
        "which is not a class",
        Way("The classes are: (.*?),", f"{TRAIN} --class-weight {{}}=2"),
    ),
}

TABLES = {
    "a column that one site lacks": Case(
        "renamed",
        f"{TRAIN} --drop X3_south",
        'south: its table has no column "x3"',
        Way("add them", first=south_edits(lambda south: south.assign(x3=south.X3_south))),
        Way("map its own names in its party.toml", TRAIN, mapped('x3 = { name = "X3_south" }')),
        Way("or use --drop", f"{TRAIN} --drop X3_south,x3"),
    ),
    "numbers here and text there": Case(
        "coded",
        TRAIN,
        'Column "grade" holds numbers at north and text at south',
        Way("Give its kind in the study's dictionary", first=amended('[columns.grade]\nkind = "category"')),
        Way("map a site's codes in party.toml", first=mapped('grade = { codes = { a = "0", b = "1", c = "2" } }')),
        Way("use --categorical", f"{TRAIN} --categorical grade"),
        Way("or --drop", f"{TRAIN} --drop grade"),
    ),
    "a column that only the dictionary has": Case(
        "plain",
        TRAIN,
        'The dictionary has column "x33", but no table does',
        Way("Check its spelling", first=amended('[columns.x3]\nkind = "number"')),
        Way("or use --drop", f"{TRAIN} --drop x33"),
        Way("a party maps its own name for it in party.toml", first=mapped('x33 = { name = "x3" }', "site-?")),
        first=amended('[columns.x33]\nkind = "number"'),
    ),
    "ids that never match": Case(
        "other ids",
        TRAIN,
        "The overlap is empty",
        Way("are written alike", first=south_edits(lambda south: south.assign(id=south.id.astype(int)))),
    ),
    "a cell with two owners": Case(
        "two owners",
        TRAIN,
        "A cell has two owners",
        Way("One must leave those cells out", first=south_edits(lambda south: south.drop(columns="x2"))),
    ),
}

VALIDATION = {
    "too small a holdout": Case(
        "plain",
        f"{TRAIN} --holdout 0.005",
        "would leave fewer than 10 rows on one side",
        Way(f"Choose a fraction nearer {FIGURE}", f"{TRAIN} --holdout {{}}"),
        Way("or use --folds", f"{TRAIN} --folds 2"),
    ),
    "more folds than rows": Case(
        "small", f"{TRAIN} --folds 100", "is more than the 96 rows", Way("Use fewer folds", f"{TRAIN} --folds 2")
    ),
    "a holdout of groups": Case(
        "vertical",
        f"{TRAIN} --holdout 0.2 --fold-by ward",
        "could hold out very few rows",
        Way("Use --folds in place of --holdout", f"{TRAIN} --folds 3 --fold-by ward"),
    ),
    "folds by no column": Case(
        "sites",
        f"{TRAIN} --folds 2 --fold-by docter",
        'not the column "docter"',
        Way("Check the spelling", f"{TRAIN} --folds 2 --fold-by doctor"),
    ),
    "sites in a vertical study": Case(
        "vertical",
        f"{TRAIN} --leave-site-out",
        "needs sites that hold whole rows",
        Way("Use --folds", f"{TRAIN} --folds 2"),
        Way("with --fold-by if a column names the site", f"{TRAIN} --folds 3 --fold-by ward"),
    ),
    "one site to leave out": Case(
        "plain",
        f"{TRAIN} --leave-site-out --parties site-0",
        "needs two sites",
        Way("Name more --parties", f"{TRAIN} --leave-site-out --parties site-0,site-1"),
        Way("or use --folds", f"{TRAIN} --folds 2 --parties site-0"),
    ),
    "sites and folds": Case(
        "plain",
        f"{TRAIN} --leave-site-out --folds 3",
        "one fold of each site",
        Way("Leave out --folds", f"{TRAIN} --leave-site-out"),
    ),
    "sites and a holdout": Case(
        "plain",
        f"{TRAIN} --leave-site-out --holdout 0.3",
        "makes its own folds",
        Way("leave out --holdout", f"{TRAIN} --leave-site-out"),
    ),
    "two targets": Case(
        "plain",
        f"{TRAIN} --sensitivity 0.8 --specificity 0.8",
        "only one target",
        Way("give (--sensitivity)", f"{TRAIN} {{}} 0.8"),
        Way("or (--specificity)", f"{TRAIN} {{}} 0.8"),
    ),
    "a regression's metric": Case(
        "plain",
        f"{TUNE} --metric rmse",
        "does not suit --type c-svc",
        *(
            Way(advice, f"{TUNE} --C 1,10 --folds 2 --metric {{}}")
            for advice in ("Use (accuracy)", "(balanced-accuracy)", "or (auc)")
        ),
    ),
}

FLAGS = {
    "sigmoid": not_offered("--kernel sigmoid", ("Use (--kernel rbf)", "{}")),
    "sample weights": not_offered("--kernel linear --weight weight", ("Use no --weight", "--kernel linear")),
    "a solver and a tolerance": not_offered(
        "--kernel linear --solver decomposition --tol 1e-7",
        (r"Use no --solver and (--tol \S+)\. ", "--kernel linear {}"),
    ),
    "a polynomial": not_offered("--kernel poly --coef0 -1", ("Use (--coef0 0)", "--kernel poly {}")),
    "an epsilon without noise": Case(
        "plain",
        f"{TRAIN} --disclose exact-model --dp-epsilon 5",
        "--dp-epsilon does not apply",
        Way("Leave it out", f"{TRAIN} --disclose exact-model"),
        Way("or use (--disclose model)", f"{TRAIN} {{}} --dp-epsilon 5"),
        first=EXACT,
    ),
    "no such party": Case(
        "plain", f"{TRAIN} --parties east", 'no party "east"', Way("The parties are: (.*?),", f"{TRAIN} --parties {{}}")
    ),
    "one party without noise": Case(
        "plain",
        f"{TRAIN} --parties site-0 --disclose exact-model",
        "needs two parties",
        Way("Name another in --parties", f"{TRAIN} --parties site-0,site-1 --disclose exact-model"),
        Way("or use (--disclose model)", f"{TRAIN} --parties site-0 {{}}"),
        first=EXACT,
    ),
    "support vectors at only some parties": Case(
        "three sites",
        "train hub --parties site-0,site-1 --disclose kernel",
        "could not be scored through the whole study",
        Way("Leave out --parties", "train hub --disclose kernel"),
        Way("or use (--kernel linear)", "train hub --parties site-0,site-1 --disclose kernel {}"),
        Way("or (--disclose model)", "train hub --parties site-0,site-1 {}"),
        first=KERNEL,
    ),
    "a party with no whole column": Case(
        "arbitrary",
        f"{TRAIN} --parties site-0",
        "No column is held wholly by site-0",
        Way("Name more --parties", f"{TRAIN} --parties site-0,site-1"),
    ),
    "a comparison of sites without noise": Case(
        "plain",
        f"{COMPARE} --disclose exact-model",
        "cannot compare sites",
        Way("Use (--disclose model)", f"{COMPARE} {{}}"),
    ),
    "a comparison for a party with only the label": Case(
        "only the label",
        "compare hub south --kernel linear",
        "No column is held wholly by south",
        Way("Compare a party that has columns of its own", "compare hub north --kernel linear --folds 2"),
    ),
    "scores of no table": Case(
        "plain",
        f"{TRAIN} --scores @out.csv",
        "--scores needs",
        Way("needs (--test)", f"{TRAIN} --scores @out.csv {{}} @site-0-0.csv"),
    ),
}

DESCRIBING = {
    "a sample of another description": Case(
        "plain",
        "describe hub --sample 20 --out @made-up.csv",
        "was made with another choice of columns",
        Way("Give the flags that it had", "describe hub --sample 20 --out @made-up.csv --drop x3"),
        Way("pay for new figures with (--again)", "describe hub --sample 20 --out @made-up.csv {}"),
        first=ran("describe hub --drop x3"),
    ),
    "a sample in a workbook": Case(
        "plain",
        "describe hub --sample 20 --out @made-up.xlsx",
        "is written as CSV",
        Way(r"End its name with (\.csv)", "describe hub --sample 20 --out @made-up{}"),
    ),
    "a sample over a table": Case(
        "plain",
        "describe hub --sample 20 --out @site-0-0.csv",
        "is not a made-up table",
        Way("Choose another name with --out", "describe hub --sample 20 --out @other.csv"),
    ),
    "no such column": Case(
        "plain",
        "describe hub --column age",
        "the description does not have",
        Way('The columns are: "(.*?)"', "describe hub --column {}"),
    ),
}

MODELS = {
    "a model that the study cannot judge": Case(
        "plain",
        f"{EVALUATE} --send-rows",
        "cannot be evaluated across the study",
        Way('can run "ppsvm evaluate MODEL TABLE" on its own table', "evaluate @own.ppsvm @site-1-0.csv"),
        first=ran(f"{OUTSIDE} --kernel sigmoid"),
    ),
    "a model of other groups": Case(
        "three classes",
        EVALUATE,
        "The model",
        Way(AS_STUDY, first=ran(f"{OUTSIDE} --group k0")),
        first=both(regrouped, ran(f"{OUTSIDE} --group k1")),
    ),
    "a model in other units": Case(
        "plain",
        EVALUATE,
        "has another formula or unit",
        Way(AS_STUDY, first=ran(f"{OUTSIDE} --dictionary @terms.toml")),
        first=both(
            amended('[columns.x0]\nkind = "number"\nunit = "kg"'),
            wrote("own.toml", '[columns.x0]\nkind = "number"\nunit = "lb"'),
            ran(f"{OUTSIDE} --dictionary @own.toml"),
        ),
    ),
    "no models yet": Case(
        "plain",
        "weights hub",
        "holds no models",
        Way("Give a model file", "weights @own.ppsvm", ran(OUTSIDE)),
        Way("the folder of a member that has trained one", first=NAMED),
    ),
    "no such model": Case(
        "plain",
        "weights hub --name second",
        'has no model "second"',
        Way(r"there are: (\w+) ", "weights hub --name {}"),
        Way(r"there are: \w+ \((\w+)\)", "weights hub --name {}"),
        first=NAMED,
    ),
    "no member's folder": Case(
        "plain",
        "models @.",
        "is not a member's folder",
        Way("Give the coordinator's", "models hub"),
        Way("or a party's", "models @site-0"),
    ),
    "one row to shuffle": Case(
        "plain",
        "weights @own.ppsvm --rows @one.csv",
        "One row cannot be shuffled",
        Way("Give more rows", "weights @own.ppsvm --rows @site-0-0.csv"),
        Way("or none", "weights @own.ppsvm --importance"),
        first=both(ran(OUTSIDE), wrote("one.csv", "x0,x1,x2,x3\n0.5,1,2,3\n")),
    ),
    "support vectors at the parties": Case(
        "rings",
        "weights hub",
        "support vectors are at the parties",
        Way("Train it without --disclose kernel", first=ran("train hub")),
        Way("or with --kernel linear", first=ran(f"{TRAIN} --disclose kernel")),
        first=both(KERNEL, ran("train hub --disclose kernel")),
    ),
}

NOTICES = {
    "a weak model of a rare class": Case(
        "no signal",
        f"{TRAIN} --dp-epsilon 12",
        "The model is weak",
        Way("use (--class-weight balanced)", f"{TRAIN} {{}}"),
        Way(f"or --sensitivity {FIGURE}", f"{TRAIN} --sensitivity {{}}"),
        code=0,
    ),
    "a common positive class": Case(
        "one rare class",
        f"{TRAIN} --dp-epsilon 15",
        "If the event is",
        Way('If the event is "(.*?)", say so with --positive', f"{TRAIN} --positive {{}}"),
        code=0,
    ),
    "much noise": Case(
        "plain",
        f"{TRAIN} --dp-epsilon 2",
        "The noise limits this model",
        Way("More rows", first=more_rows(blobs, 6000)),
        Way("a larger --dp-epsilon", f"{TRAIN} --dp-epsilon 20"),
        code=0,
    ),
    "a limiting feature map": Case(
        "many columns",
        "train hub --gamma 1",
        "The feature map limits this model",
        Way(f"A lower --gamma than {FIGURE}", lambda gamma: f"train hub --gamma {float(gamma) / 50}"),
        Way("or fewer columns", f"train hub --gamma 1 {dropping(12)(2)}"),
        Way("The exact kernel needs (--disclose kernel)", "train hub --gamma 1 {}", KERNEL),
        code=0,
    ),
    "no probabilities": Case(
        "plain",
        f"{TRAIN} --folds 2",
        "A Brier score and",
        Way("need a model with (--probability)", f"{TRAIN} --folds 2 {{}}"),
        code=0,
    ),
    "an epsilon for a stored description": Case(
        "plain",
        "describe hub --dp-epsilon 10",
        "They are not for --dp-epsilon 10",
        Way("takes effect only with (--again)", "describe hub --dp-epsilon 10 {}"),
        first=ran("describe hub --dp-epsilon 5"),
        code=0,
    ),
    "a column like an id": Case(
        "weighted",
        TRAIN,
        'Column "visit" looks like an id',
        Way("(--keep) uses it", f"{TRAIN} {{}} visit"),
        code=0,
    ),
}
CASES = POLICY | SIZES | LABELS | TABLES | VALIDATION | FLAGS | DESCRIBING | MODELS | NOTICES


@pytest.fixture(scope="module")
def enrolled(tmp_path_factory):
    return functools.cache(lambda name: STUDIES[name](tmp_path_factory.mktemp("advice")))


def copied(study, root):
    """The copy has the same addresses, so only one of the two may be served at a time."""
    other = copy.copy(study)
    other.root, other.coordinator = shutil.copytree(study.root, root), root / "hub"
    for party in other.parties:
        edit(party / "party.toml", str(study.root), str(root))
    return other


@pytest.mark.parametrize("name", CASES)
def test_each_way_that_a_message_advises_works(enrolled, tmp_path, name):
    case = CASES[name]
    study = copied(enrolled(case.study), tmp_path / "told")
    case.first(study)
    told = command(study, case.line)
    message = told.err + told.out
    assert told.code == case.code and re.search(case.cause, message), message

    for at, way in enumerate(case.ways):
        found = re.search(way.advice, message)
        assert found, (way.advice, message)
        figures = [re.sub(r"(?<=\d),(?=\d{3})", "", each) for each in found.groups()]
        other, line = copied(study, tmp_path / f"way-{at}"), way.line or case.line
        way.first(other, *figures)
        result = command(other, line(*figures) if callable(line) else line.format(*figures))
        assert result.code == 0, (message, way.advice, result.err)
        if case.cause != "The model is weak":  # Nothing in that table could make it strong.
            assert not re.search(case.cause, result.err + result.out), way.advice
