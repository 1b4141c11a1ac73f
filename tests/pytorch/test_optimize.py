"""One small model with every kind of operation, tuned once: a Llama-style layer, then a layer of experts."""

import copy
import gc
import io
import pickle
import re
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pandas as pd
import pytest

import tuner
from tuner.pytorch.records import Cost

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TOKENS = (1, 8)
SETTINGS = {
    "vocab_size": 128,
    "hidden_size": 128,
    "intermediate_size": 128,
    "moe_intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 64,
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "mlp_only_layers": [0],
    "initializer_range": 0.1,
}
ONE_PASS = {"shared input": 2, "gated": 1, "experts": 1, "linear": 4}


def build(device, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("qwen3_moe", **SETTINGS | settings)
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).to(device).eval()


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.hopper)])
def tuned(request, made_once, tune_and_win):
    def tune(folder):
        tune_and_win(build(request.param), folder / "out", TOKENS).table.to_csv(folder / "table.csv")

    folder = made_once(f"model-{request.param}", tune)
    return SimpleNamespace(device=request.param, folder=folder / "out", table=pd.read_csv(folder / "table.csv"))


@pytest.fixture
def pair(tuned):
    """The model after `optimize` and untouched, with gradients off."""
    model = build(tuned.device)
    result = tuner.optimize(model, tuned.folder, tokens=TOKENS)
    with torch.no_grad():
        yield SimpleNamespace(model=model, plain=build(tuned.device), result=result)


@pytest.fixture
def host_bound(tuned, tmp_path, set_costs):
    """A folder in which only the fusions save device time, and every tuned call saves host time."""
    folder = shutil.copytree(tuned.folder, tmp_path / "copy")
    set_costs(
        folder,
        library=lambda trial: Cost(50.0 if trial.merged else 101.0, 20.0),
        merged=lambda trial: Cost(200.0),
        pytorch=Cost(100.0, 50.0),
    )
    return folder


def logits(model, tokens=4):
    ids = torch.arange(3, 3 + tokens, device=model.device).view(2 - tokens % 2, -1)
    return model(input_ids=ids, use_cache=False).logits


def assert_close(result, expected):
    tolerance = 1e-5 if expected.dtype == torch.float32 else 5e-2
    assert result.shape == expected.shape
    assert (result.double() - expected.double()).norm() <= tolerance * expected.double().norm()


def hidden(pair):
    return torch.randn(1, 4, SETTINGS["hidden_size"], dtype=pair.model.dtype, device=pair.model.device)


def test_the_table_has_what_was_measured(tuned):
    table = tuned.table
    assert {name.split(" 1")[0] for name in table.operation} == set(ONE_PASS)
    assert all({1, 2, 4, 8} <= set(rows.tokens) for _, rows in table.groupby("operation"))
    assert (table.tuned_us > 0).all()
    ours = table[table.runs == "tuned"]
    assert (ours.tuned_us < ours.pytorch_us).all()
    assert (table[table.runs == "PyTorch"].speedup == 1).all()


def test_every_operation_runs_and_is_as_close_to_float64_as_pytorch(pair, launches):
    exact = build(pair.model.device.type).double()
    exact.set_experts_implementation("eager")
    errors = {"tuned": 0.0, "plain": 0.0}
    for tokens in (1, 2, 4, 8):
        launches.clear()
        errors["tuned"] += float((logits(pair.model, tokens) - logits(exact, tokens)).norm())
        assert launches == ONE_PASS
        errors["plain"] += float((logits(pair.plain, tokens) - logits(exact, tokens)).norm())
    assert errors["tuned"] <= 2 * errors["plain"]


def test_token_counts_that_were_not_measured_run_too(pair, launches):
    for tokens in (7, 6):
        launches.clear()
        assert_close(logits(pair.model, tokens), logits(pair.plain, tokens))
        assert launches == ONE_PASS


def test_the_same_folder_only_loads(tuned, monkeypatch, capsys):
    monkeypatch.setattr("tuner.pytorch.tuning.run", pytest.fail)
    monkeypatch.setattr("tuner.pytorch.comparing.compare", pytest.fail)
    model = build(tuned.device, num_hidden_layers=3)
    state = torch.get_rng_state()
    tuner.optimize(model, tuned.folder, tokens=(2, 4))
    assert "2.00x" in capsys.readouterr().out
    assert torch.equal(state, torch.get_rng_state())


def test_another_pytorch_is_compared_again_with_no_tuning(tuned, tmp_path, monkeypatch):
    folder = shutil.copytree(tuned.folder, tmp_path / "copy")
    monkeypatch.setattr("tuner.pytorch.tuning.run", pytest.fail)
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion("9.0.0"))
    layer = build(tuned.device).lm_head
    table = tuner.optimize(layer, folder, tokens=TOKENS).table
    assert len(table) >= 4
    assert not (table.pytorch_us == 100).any()


def test_what_a_time_limit_leaves_unmeasured_stays_with_pytorch(tuned, tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(tuned.folder, tmp_path / "copy")
    (folder / "comparison.json").unlink()
    monkeypatch.setattr("tuner.pytorch.tuning.tune_operations", lambda *arguments: None)
    layer = build(tuned.device).lm_head
    assert tuner.optimize(layer, folder, tokens=TOKENS, time_limit=1e-9).table.empty
    assert type(layer) is torch.nn.Linear
    assert "unmeasured" in capsys.readouterr().err


def test_pytorch_runs_where_it_won_or_nothing_was_measured(tuned, tmp_path, set_costs, launches):
    folder = shutil.copytree(tuned.folder, tmp_path / "copy")
    set_costs(
        folder, library=lambda trial: Cost(200.0 if trial.tokens == 2 else 50.0), merged=lambda trial: Cost(200.0)
    )
    model, plain = build(tuned.device), build(tuned.device)
    tuner.optimize(model, folder, tokens=TOKENS)
    with torch.no_grad():
        for tokens in (2, 10):
            assert torch.equal(logits(model, tokens), logits(plain, tokens))
        assert not launches
        logits(model, 4)
    assert launches == ONE_PASS


def test_pytorch_on_merged_weights(tuned, tmp_path, set_costs, launches):
    folder = shutil.copytree(tuned.folder, tmp_path / "copy")
    set_costs(folder, library=lambda trial: Cost(200.0), merged=lambda trial: Cost(50.0))
    model, plain = build(tuned.device), build(tuned.device)
    tuner.optimize(model, folder, tokens=TOKENS)
    assert type(model.lm_head) is torch.nn.Linear
    with torch.no_grad(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = logits(model)
    projections = [event for event in profile.events() if event.name == "aten::linear"]
    assert len(projections) == 8  # two of Q, K and V, one of gate and up, a router and four others
    assert_close(result, logits(plain))
    assert not launches


def test_a_model_that_the_host_bounds_runs_a_kernel_that_lost_a_little(tuned, host_bound, launches):
    model, plain = build(tuned.device), build(tuned.device)
    table = tuner.optimize(model, host_bound, tokens=TOKENS).table
    assert set(table.runs) == {"tuned", "PyTorch"} and set(table.eager) == {"tuned"}
    with torch.no_grad():
        assert_close(logits(model), logits(plain))
    assert launches == ONE_PASS


def test_gradients_are_pytorchs(pair, launches):
    with torch.enable_grad():
        for model in (pair.model, pair.plain):
            logits(model).float().square().sum().backward()
    assert not launches
    for ours, theirs in zip(pair.model.parameters(), pair.plain.parameters(), strict=True):
        assert_close(ours.grad, theirs.grad)


@pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")
def test_unusual_calls_are_pytorchs(pair, launches):
    x = hidden(pair)
    calls = [
        lambda mlp: mlp(x[0, 0]),
        lambda mlp: mlp(x[:, :0]),
        lambda mlp: mlp.down_proj(x[:, ::2]),
        lambda mlp: torch.vmap(mlp)(x),
        lambda mlp: torch.autocast(x.device.type, torch.float16)(mlp.forward)(x),
        lambda mlp: torch.func.jvp(mlp, (x,), (x,))[1],
        lambda mlp: torch.fx.experimental.proxy_tensor.make_fx(mlp)(x)(x + 1),
        lambda mlp: torch.export.export(mlp, (x,)).module()(x + 1),
        lambda mlp: torch.jit.trace(mlp, x, check_trace=False)(x + 1),
    ]
    for number, call in enumerate(calls):
        assert torch.equal(call(pair.model.model.layers[0].mlp), call(pair.plain.model.layers[0].mlp)), number
        assert not launches, number
    for wrong in (x.double(), x[..., :8], "text"):
        with pytest.raises((RuntimeError, TypeError)):
            pair.model.lm_head(wrong)


def test_a_layer_takes_its_input_by_name_and_follows_a_patch_of_its_class(pair, launches, monkeypatch):
    x = hidden(pair)
    assert_close(pair.model.lm_head(input=x), pair.plain.lm_head(x))
    assert launches == {"linear": 1}
    monkeypatch.setattr(torch.nn.Linear, "forward", lambda layer, input: "patched")
    assert pair.model.lm_head(x.repeat(1, 3, 1)) == "patched"  # more tokens than were tuned


def test_inference_mode_and_threads(pair, launches):
    def run(tokens):
        with torch.inference_mode():
            return logits(pair.model, tokens)

    assert_close(run(4), logits(pair.plain))
    assert launches == ONE_PASS
    counts = [1, 2, 4, 8] * 4
    with ThreadPoolExecutor(4) as pool:
        for tokens, result in zip(counts, pool.map(run, counts), strict=True):
            assert_close(result, logits(pair.plain, tokens))


def test_weights_are_held_once_and_saved_as_before(pair, tmp_path):
    from safetensors.torch import load_model, save_model

    attention = pair.model.model.layers[0].self_attn
    assert attention.k_proj.weight.data_ptr() == attention.q_proj.weight.data_ptr() + attention.q_proj.weight.nbytes
    ours, theirs = pair.model.state_dict(), pair.plain.state_dict()
    assert list(ours) == list(theirs)
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    assert all(tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in ours.values())
    assert repr(pair.model) == repr(pair.plain)
    save_model(pair.model, tmp_path / "model.safetensors")
    load_model(pair.plain, tmp_path / "model.safetensors")
    pair.model.save_pretrained(tmp_path / "saved")


def test_a_pickle_is_the_plain_model(pair):
    file = io.BytesIO()
    torch.save(pair.model, file)
    assert b"tuner" not in pickle.dumps(pair.model)
    file.seek(0)
    assert torch.equal(logits(torch.load(file, weights_only=False)), logits(pair.plain))


def test_later_changes_of_the_weights(pair, launches):
    changed = {name: tensor * 1.5 for name, tensor in pair.plain.state_dict().items()}
    for model in (pair.model, pair.plain):
        model.load_state_dict(changed)
        model.model.layers[0].self_attn.v_proj.weight.data.neg_()
    assert_close(logits(pair.model), logits(pair.plain))
    assert launches == ONE_PASS
    for model in (pair.model, pair.plain):
        layer = model.model.layers[0]
        layer.self_attn.k_proj.weight = torch.nn.Parameter(layer.self_attn.k_proj.weight * -1)
        layer.mlp.up_proj.weight.data = layer.mlp.up_proj.weight * 2
        layer.mlp.down_proj.bias = torch.nn.Parameter(torch.ones_like(layer.mlp.down_proj.weight[:, 0]))
        torch.nn.utils.parametrize.register_parametrization(model.lm_head, "weight", torch.nn.Tanh())
    assert_close(logits(pair.model), logits(pair.plain))


def test_later_hooks_and_replaced_children(pair):
    for model in (pair.model, pair.plain):
        first, second = model.model.layers
        first.mlp.gate_proj.register_forward_hook(lambda module, args, result: result * 2)
        first.self_attn.q_proj.register_forward_hook(lambda module, args, result: result.view(-1).view_as(result))
        second.self_attn.k_proj = torch.nn.Sequential(second.self_attn.k_proj, torch.nn.Tanh())
    assert_close(logits(pair.model), logits(pair.plain))
    for model in (pair.model, pair.plain):
        model.model.layers[0].mlp.gate_proj._forward_hooks.clear()
        model.model.layers[0].mlp.act_fn = torch.nn.ReLU()
    assert_close(logits(pair.model), logits(pair.plain))


def test_a_copy_is_optimized_and_has_its_own_weights(pair, launches):
    clone = copy.deepcopy(pair.model)
    for parameter in pair.model.parameters():
        parameter.zero_()
    assert_close(logits(clone), logits(pair.plain))
    assert launches == ONE_PASS


def test_another_type_is_pytorchs_until_the_model_is_moved_back(pair, launches):
    dtype = pair.model.dtype
    for model in (pair.model, pair.plain):
        model.set_experts_implementation("eager")
    assert torch.equal(logits(pair.model.double()), logits(pair.plain.double()))
    assert not launches
    assert_close(logits(pair.model.to(dtype)), logits(pair.plain.to(dtype)))
    assert launches == ONE_PASS


def test_undo(pair, launches):
    pair.result.undo()
    assert [type(one) for one in pair.model.modules()] == [type(one) for one in pair.plain.modules()]
    assert torch.equal(logits(pair.model), logits(pair.plain))
    assert not launches


def test_the_weights_go_with_the_model(tuned):
    model = build(tuned.device)
    tuner.optimize(model, tuned.folder, tokens=TOKENS)
    with torch.no_grad():
        logits(model)
    gc.collect()
    gc.disable()
    try:
        weights = [weakref.ref(parameter) for parameter in model.parameters()]
        del model
        assert not any(weight() is not None for weight in weights)
    finally:
        gc.enable()


@pytest.mark.parametrize("routing_type", ["model", "float32"])
def test_experts_with_skipped_repeated_and_missing_choices(pair, launches, routing_type):
    x = hidden(pair)[0]
    skip = SETTINGS["num_experts"]
    choices = torch.tensor([[5, skip], [skip, skip], [5, 5], [0, 5]], device=x.device)
    weights = torch.rand(4, 2, device=x.device).to(x.dtype if routing_type == "model" else torch.float32)
    ours, theirs = (model.model.layers[1].mlp.experts(x, choices, weights) for model in (pair.model, pair.plain))
    assert_close(ours, theirs)
    assert launches == {"experts": 1}


def compile_counting(module, operator_counts, **options):
    """Each graph adds how many of our operators it has."""

    def backend(graph, inputs):
        operator_counts.append(sum("gemm_tuner" in str(node.target) for node in graph.graph.nodes))
        return graph

    torch._dynamo.reset()
    return torch.compile(module, backend=backend, fullgraph=True, **options)


def test_torch_compile_makes_one_graph(pair, launches):
    counts = []
    compiled = compile_counting(pair.model, counts)
    for _ in range(2):
        launches.clear()
        assert_close(logits(compiled), logits(pair.plain))
        assert launches == ONE_PASS
    assert counts == [sum(ONE_PASS.values())]


def test_dynamic_sizes_make_one_graph_for_the_range_and_one_beyond_it(pair, launches):
    ours, theirs = (torch.nn.Sequential(*(layer.mlp for layer in m.model.layers)) for m in (pair.model, pair.plain))
    counts = []
    compiled = compile_counting(ours, counts, dynamic=True)
    for repeats in (1, 2, 3, 4):
        x = torch.cat([hidden(pair) for _ in range(repeats)], dim=1)
        assert_close(compiled(x), theirs(x))
    assert counts == [3, 0]
    assert launches == {"gated": 2, "linear": 2, "experts": 2}


SECOND_PROCESS = """
import sys, torch, tuner
from torch._dynamo.utils import counters
torch.set_grad_enabled(False)
device, dtype = sys.argv[2], getattr(torch, sys.argv[3])
model = torch.nn.Sequential(torch.nn.Linear(128, 128, bias=False)).to(device, dtype)
tuner.optimize(model, sys.argv[1], tokens=(1, 8))
x = torch.randn(4, 128).to(device, dtype)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    result = torch.compile(model, fullgraph=True)(x)
assert any(event.name == "gemm_tuner::run" for event in profile.events())
assert torch.equal(result, model(x))
print("hits", counters["inductor"]["fxgraph_cache_hit"])
"""


def test_inductors_cache_hits_in_a_second_process(tuned, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
    dtype = "float32" if tuned.device == "cpu" else "bfloat16"
    command = [sys.executable, "-c", SECOND_PROCESS, tuned.folder, tuned.device, dtype]
    for hits in (0, 1):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout.endswith(f"hits {hits}\n"), done.stderr


def test_a_cuda_graph_with_kernels_that_win_only_there(tuned, tmp_path, set_costs, launches):
    if tuned.device == "cpu":
        pytest.skip("the CPU has no graphs")
    folder = shutil.copytree(tuned.folder, tmp_path / "copy")
    set_costs(folder, library=lambda trial: Cost(50.0, 99.0), merged=lambda trial: Cost(200.0))
    model, plain = build("cuda"), build("cuda")
    tuner.optimize(model, folder, tokens=TOKENS)
    ids, graph = torch.ones((2, 4), dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(input_ids=ids, use_cache=False)
        assert not launches
        with torch.cuda.graph(graph):
            result = model(input_ids=ids, use_cache=False).logits
        assert launches == ONE_PASS
        ids.copy_(torch.arange(3, 11).view(2, 4))
        graph.replay()
        assert_close(result, logits(plain, 8))


def test_a_cuda_graph_keeps_pytorchs_kernels_where_ours_win_only_for_the_host(tuned, host_bound, launches):
    if tuned.device == "cpu":
        pytest.skip("the CPU has no graphs")
    model, plain = build("cuda"), build("cuda")
    tuner.optimize(model, host_bound, tokens=TOKENS)
    ids, graph = torch.arange(3, 11, device="cuda").view(2, 4), torch.cuda.CUDAGraph()

    @torch.no_grad()
    def warm_up_and_capture():  # in a thread for which PyTorch has not started cuBLAS
        model(input_ids=ids, use_cache=False)
        assert launches == ONE_PASS
        launches.clear()
        with torch.cuda.graph(graph):
            return model(input_ids=ids, use_cache=False).logits

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(warm_up_and_capture).result()
    assert launches == {"shared input": 2, "gated": 1}
    graph.replay()
    with torch.no_grad():
        assert_close(result, logits(plain, 8))


def test_a_llama_writes_the_same_greedy_text(tuned, launches):
    if tuned.device != "cpu":
        pytest.skip("bfloat16 logits of random weights have ties")
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model("llama", **SETTINGS)).eval()
    settings = {"inputs": torch.tensor([[5, 6, 7, 8]]), "do_sample": False, "min_new_tokens": 24, "max_new_tokens": 24}
    before = model.generate(**settings)
    tuner.optimize(model, tuned.folder, tokens=TOKENS)
    assert model.generate(**settings).tolist() == before.tolist()
    assert len(set(before[0].tolist())) > 8
    assert launches == {"shared input": 2 * 24, "gated": 2 * 24, "linear": 5 * 24}


def test_biases_geglu_a_gate_in_one_layer_and_transposed_experts(tmp_path, tune_and_win, launches):
    def small(name, **settings):
        config = transformers.AutoConfig.for_model(name, **SETTINGS | {"num_hidden_layers": 1} | settings)
        return transformers.AutoModel.from_config(config)

    biased = small("llama", mlp_bias=True, hidden_act="gelu_pytorch_tanh").layers[0]
    one_layer = small("phi3", pad_token_id=0, eos_token_id=1).layers[0].mlp
    transposed = small("mixtral", num_local_experts=4).layers[0].mlp
    transposed.experts.is_transposed = True
    for weight in transposed.experts.parameters():
        weight.data = weight.mT.contiguous()
    for layer in biased.mlp.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.bias.data.normal_()
    model = torch.nn.Sequential(biased.mlp, one_layer, transposed).eval().requires_grad_(False)
    x = torch.randn(2, 2, SETTINGS["hidden_size"])
    expected = model(x)
    tune_and_win(model, tmp_path, (4, 4), kernels=6)
    tuner.optimize(model, tmp_path, tokens=(4, 4))
    launches.clear()
    assert_close(model(x), expected)
    assert launches == {"gated": 2, "linear": 2, "experts": 1}


def test_distilgpt2_writes_the_same_greedy_text(tmp_path, tune_and_win, launches):
    name = "distilbert/distilgpt2"
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} cannot be had: {error}")
    prompt = tokenizer("The capital of France", return_tensors="pt")

    def text():
        return tokenizer.decode(model.generate(**prompt, do_sample=False, max_new_tokens=16)[0])

    before = text()
    tune_and_win(model, tmp_path, (1, 4))
    tuner.optimize(model, tmp_path, tokens=(1, 4))
    launches.clear()
    assert text() == before
    assert launches == {"linear": (6 * 4 + 1) * 16}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "gpt2"}, "torch.nn.Module, not a str"),
        ({"model": torch.nn.Linear(4, 4, device="meta")}, "meta device"),
        ({"out": __file__}, "is a file"),
        ({"tokens": 8}, "as in"),
        ({"tokens": (8, 1)}, "as in"),
        ({"tokens": (0, 1.5)}, "as in"),
        ({"time_limit": 0}, "above 0"),
        ({"target": "sm_90"}, "the model is on cpu"),
        ({"target": "tpu"}, "tpu"),
    ],
)
def test_bad_arguments(arguments, message, tmp_path):
    with pytest.raises(tuner.TunerError, match=message):
        tuner.optimize(**{"model": torch.nn.Linear(4, 4), "out": tmp_path / "out"} | arguments)
    assert not (tmp_path / "out").exists()


def test_a_short_limit_cuts_the_range_of_a_large_shape_on_a_cpu(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tuner.pytorch.tuning.run", lambda *arguments, **options: SimpleNamespace(succeeded=True))
    tuner.optimize(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(2048, 2048)), tmp_path, time_limit=0.1)
    small, large = re.findall(r"- \[1, (\d+)\]", (tmp_path / "model.yaml").read_text())
    assert int(large) < int(small)
    assert f"2048 -> 2048, bias is tuned up to {large} tokens" in capsys.readouterr().err


def test_a_model_with_no_gemm(tmp_path):
    result = tuner.optimize(torch.nn.Conv2d(2, 2, 1), tmp_path)
    assert result.table.empty
    result.undo()
