"""A bad study file is refused before any run, with the key at fault."""

import pytest
from cli_helpers import run

RIDGE = "methods.m.estimator = 'sklearn.linear_model.Ridge'\n"
DATA = "data = 'table.csv'\n"
GOOD = DATA + RIDGE
TREES = DATA + "methods.m.estimator = 'pymoo_trees.ModularTreeRegressor'\n"
SEARCH = DATA + "n_evals = 200\n"

FAULTS = [
    ("data = [", "not TOML"),
    ("a = " + "[" * 5000, "nested too deeply"),
    ("#" * 1_000_001, "at most 1,000,000 bytes"),
    (GOOD + "seed = 3", "Unknown key 'seed'. Did you mean 'seeds'?"),
    (GOOD + "folder = '..'", "Unknown key 'folder'"),
    (GOOD + "seeds = 0", "seeds must be"),
    (GOOD + "seeds = '10'", "seeds must be"),
    (GOOD + "seeds = true", "seeds must be"),
    (GOOD + "seeds = 10_000_000_000", "seeds must be"),
    (GOOD + "seeds = [1, 1]", "seeds must list"),
    (GOOD + "seeds = [-1]", "Each of seeds"),
    (GOOD + "test_size = 20", "test_size must be"),
    (GOOD + "test_size = 0.001", "test_size = 0.001 leaves"),
    (GOOD + "task = 'regresion'", "Did you mean 'regression'?"),
    (GOOD + "task = 'classification'", "task is 'classification'"),
    (GOOD + "target = 'tagret'", "target: "),
    (GOOD + "target = 3", "target must be"),
    (GOOD + "stratify = 'yes'", "stratify must be"),
    (GOOD + "max_train_rows = 0.5", "max_train_rows must be"),
    (GOOD + "read.seperator = ';'", "read: Unknown key"),
    (GOOD + "read.header_row = 'one'", "read: header_row must be"),
    (GOOD + "ref_point = [1]", "ref_point: table needs 2"),
    (GOOD + "ref_point.tabel = [1, 2]", "ref_point: Unknown data set"),
    (GOOD + "pmlb = '../up'", "pmlb: '../up' is not"),
    (GOOD + "pmlb = 'table'", "pmlb: Two data sets are named"),
    (GOOD + "problems = ['own.Cart']", "problems: Unknown name in own"),
    (GOOD + "problems = [{ name = 'x' }]", "problems: A table in this list needs"),
    (GOOD + "problems = [{ problem = 'iris', params.nois = 1 }]", "problems: Unknown parameter 'nois'"),
    (RIDGE, "needs data, pmlb, problems, laws or systems"),
    (RIDGE + "data = '*.tsv'", "data: No file matches"),
    (RIDGE + "data = 3", "data: Give file names"),
    (RIDGE + "problems = 'iris'", "methods.m, on iris: Ridge is not for classification"),
    (DATA, "methods: A study needs at least one"),
    (DATA + "methods = ['ridge']", "methods: This must be a table"),
    (DATA + "methods.m.params = {}", "methods.m: A method needs either"),
    (GOOD + "methods.m.parms = 3", "methods.m: Unknown key 'parms'"),
    (GOOD + "methods.m.seeds = 3", "methods.m: seeds is a key of the whole study"),
    (GOOD + "methods.n_evals = 3", "methods: n_evals is a key of the whole study"),
    (DATA + "[methods.r-0.1]\nestimator = 'own.Moody'", "methods.r-0: Unknown key '1'. A name with a dot needs quotes"),
    (DATA + "methods.m.estimator = 'Ridge'", "methods.m.estimator: 'Ridge' is not an import path"),
    (DATA + "methods.m.estimator = 'no_such_module.Ridge'", "methods.m.estimator: Cannot import"),
    (DATA + "methods.m.estimator = 'sklearn.linear_model.Rige'", "Did you mean 'Ridge'?"),
    (DATA + "methods.m.estimator = 'math.pi'", "methods.m.estimator: 'math.pi' is not a scikit-learn"),
    (GOOD + "methods.m.params.alpah = 1", "methods.m.params: Unknown parameter 'alpah'"),
    (GOOD + "methods.m.params.alpha = -1", "methods.m.params: The 'alpha' parameter"),
    (GOOD + "methods.m.grid.alpha = 1", "methods.m.grid: alpha must be a list"),
    (GOOD + "methods.m.grid.alpha = [1, -1]", "methods.m.grid: The 'alpha' parameter"),
    (GOOD + "methods.m.grid.alpha = [1, 1]", "Two methods are named"),
    (GOOD + f"methods.m.grid = {{ alpha = {[1] * 99}, tol = {[1] * 99} }}", "methods.m.grid: A grid may have at most"),
    (GOOD + "methods.m.tune.alpha = [-1]", "methods.m.tune: The 'alpha' parameter"),
    (GOOD + "methods.m.tune.alpha = [1]\nmethods.m.grid.alpha = [2]", "methods.m: alpha is in both grid and tune"),
    (GOOD + "methods.m.tune.alpha = [1]\nmethods.m.params.alpha = 2", "methods.m: alpha is in both params and tune"),
    (TREES + "methods.m.params.preset = 'papr'", "methods.m.params: Unknown preset 'papr'"),
    (TREES + "methods.m.params.loss = 'squard'", "methods.m.params: Unknown loss 'squard'"),
    (TREES + "methods.m.params.objectives = ['eror', 'size']", "Did you mean 'error'?"),
    (TREES + "methods.m.grid.n_gen = [5, -1]", "methods.m.grid: n_gen must be"),
    (TREES + "methods.m.tune.algorithm = ['nsga2', 'nsga9']", "methods.m.tune: Unknown algorithm 'nsga9'"),
    (TREES + "methods.m.params.algorithm_params.mutation = 'mild'", "methods.m.params: mutation must be a pymoo"),
    (SEARCH + "methods.m = { algorithm = 'nsga2', params.crossover.prob = 1 }", "methods.m.params: crossover must be"),
    (SEARCH + "methods.m = { algorithm = 'nsga2', params.seed = 1 }", "methods.m.params: seed would have no effect"),
    (SEARCH + "methods.m = { algorithm = 'nsga2', params.pop_size = 201 }", "lower pop_size from 201"),
    (DATA + "methods.m.algorithm = 'nsga2'", "n_evals: methods.m is an algorithm"),
    (SEARCH + "methods.m.algorithm = 'smsemoa'", "methods.m.algorithm: Unknown algorithm 'smsemoa'. Did you mean"),
    (SEARCH + "methods.m = { algorithm = 'nsga2', tune.pop_size = [9] }", "methods.m: tune is for estimators"),
    (SEARCH + "objectives = ['own.nothing']", "objectives: Unknown name in own"),
]


@pytest.mark.parametrize(("text", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_bad_file_is_refused(bench, text, message):
    bench.file.write_text(text)
    status, _, err = run("study", bench.file, "--out", bench.out, "--jobs", 0)
    assert status == 1
    assert message in err
    assert "study.toml" in err
    assert not bench.out.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--datasets", "tabel"], "Did you mean 'table'?"), (["--methods", "moody,x"], "Unknown method 'x'")],
)
def test_a_bad_flag_is_refused(bench, flags, message):
    status, _, err = run("study", bench.file, "--out", bench.out, *flags)
    assert (status, message in err, bench.out.exists()) == (1, True, False)


@pytest.mark.parametrize(
    "settings",
    [
        "params = { start = 'a * b', constraints = { features = 1 } }",
        "params.algorithm_params.macro_rate = 0.5\ntune.preset = ['mmtgp', 'paper']",
        "params = { preset = 'mmtgp', algorithm_params.diagnostics = true }\ngrid.algorithm_params.macro_rate = [0.1]",
    ],
)
def test_settings_that_are_good_only_together_or_on_their_table_pass(bench, settings):
    bench.file.write_text(f"{DATA}[methods.m]\nestimator = 'pymoo_trees.ModularTreeRegressor'\n{settings}")
    assert bench.run(stored_only=True).n_missing == 10


def test_a_missing_file_and_an_unwritable_folder_are_named(bench):
    assert "none.toml: Cannot read the file" in run("study", bench.folder / "none.toml", "--out", bench.out)[2]
    assert "Cannot write to the folder" in run("study", bench.file, "--out", bench.file)[2]


def test_a_file_saved_on_windows_is_read(bench):
    bench.file.write_bytes(b"\xef\xbb\xbf" + bench.file.read_bytes().replace(b"\n", b"\r\n"))
    assert list(bench.run().runs["status"]) == ["ok"] * 4
