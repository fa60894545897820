PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
SERVERS := .bench/mlflow/.installed .bench/mlserver/.installed .bench/llama/.installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist loadfile
RELEASE ?= e11b34f
export ROBUSTKIT_DATA ?= ../shared/data

# The script picks the torch that suits this machine. `make TORCH=torch==2.9.1` names another.
install-torch = torch="$(or $(TORCH),$$($(1)/python scripts/pick_torch.py))" && \
	$(1)/pip install -q $(2) "$$torch" uv

.PHONY: demo test test-full test-textattack lint reference bench bench-audits bench-memory bench-probes bench-scale \
	bench-gpu bench-hardening bench-serving bench-training study study-probes study-negation study-defenses study-few-labels study-repair \
	study-explanations study-shield study-shortcuts

demo: $(READY)
	$(BIN)/robustkit demo

test: lint
	$(PYTEST) -m "not slow"

test-full: lint test-textattack $(SERVERS) .bench/actionlint/.installed
	$(PYTEST)

# The bridge against the real TextAttack, and the adapters on transformers 4, which it needs.
test-textattack: .bench/env/.installed
	OMP_NUM_THREADS=1 .bench/env/bin/pytest -q -m "not slow or not checkpoint" $(addprefix tests/, \
		attacks/test_textattack.py attacks/test_semattack.py defenses/test_defenses.py \
		api/test_harden_deployment.py repair/test_behind_repair.py \
		models/test_architectures.py models/test_attention_override.py models/test_detectors.py \
		models/test_fast_decoders.py models/test_fast_path.py \
		models/test_other_models.py models/test_transformers.py \
		probes/test_attribution.py probes/test_heads.py probes/test_layers.py \
		probes/test_methods.py training/test_training.py)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: $(READY)
	$(BIN)/python -m scripts.reference

bench: $(READY) .bench/env/.installed .bench/nltk_data .bench/$(RELEASE)
	NLTK_DATA=$(CURDIR)/.bench/nltk_data $(BIN)/python -m benchmarks.speed \
		.bench/env/bin/python .bench/$(RELEASE) $(ARGS)

bench-audits: $(READY)
	$(BIN)/python -m benchmarks.audits $(ARGS)

bench-memory: $(READY)
	$(BIN)/python -m benchmarks.memory $(ARGS)

bench-probes: $(READY)
	$(BIN)/python -m benchmarks.explaining $(ARGS)

bench-scale: $(READY)
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-gpu: $(READY)
	$(BIN)/python -m benchmarks.accelerator $(ARGS)

bench-hardening: $(READY)
	$(BIN)/python -m benchmarks.hardening $(ARGS)

bench-serving: $(READY)
	$(BIN)/python -m benchmarks.serving $(ARGS)

bench-training: $(READY)
	$(BIN)/python -m benchmarks.training_step $(ARGS)

# $(call compare,CONFIG,DATA,FILE TYPE)
compare = $(BIN)/robustkit compare sentence-transformers/all-MiniLM-L6-v2 $(ROBUSTKIT_DATA)/$(2)/test.$(3) \
	--train $(ROBUSTKIT_DATA)/$(2)/train.$(3) --config defenses/configs/$(1).toml --out runs/study/$(1)

study-defenses: $(READY)
	$(call compare,sst,sst,tsv) --corpus $(ROBUSTKIT_DATA)/negation/data_story.json $(ARGS)

study-few-labels: $(READY)
	$(call compare,few-labels,sst,tsv) --unlabeled $(ROBUSTKIT_DATA)/sst/train.tsv \
		--against adversarial $(ARGS)

study-repair: $(READY)
	$(BIN)/python -m defenses.repair_study

study-shield: $(READY)
	$(BIN)/python -m defenses.shield_study $(ARGS)

study-probes: $(READY)
	$(BIN)/python -m probes.study $(ARGS)

study-negation: $(READY)
	$(BIN)/python -m probes.negation $(ARGS)

study-explanations: $(READY)
	$(BIN)/python -m probes.explanations $(ARGS)

study-shortcuts: $(READY)
	for part in planted fixed blocked timed; do $(BIN)/python -m probes.shortcuts $$part $(ARGS) || exit; done

study: $(READY)
	$(BIN)/python -m attacks.study $(ARGS)
	$(if $(ARGS),,for part in searches proofs sense_filtered validity evasions filters by_hand added_text; \
		do $(BIN)/python -m attacks.$$part || exit; done)

# torch goes first and pinned, so that no other package chooses its build.
$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(call install-torch,$(BIN),--no-compile)
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -e ".[dev]"
	touch $@

# TextAttack holds transformers under 5, so it gets an environment of its own. uv resolves it in
# a minute, where pip backtracks for over ten.
.bench/env/.installed: pyproject.toml
	$(PYTHON) -m venv .bench/env
	$(call install-torch,.bench/env/bin)
	.bench/env/bin/uv pip install -q --python .bench/env/bin/python \
		-e ".[textattack]" textattack==0.3.11 flair==0.15.1 pytest hypothesis
	touch $@

# The real servers that `make test-full` attacks. Each has an environment of its own.
.bench/mlflow/.installed .bench/mlserver/.installed: .bench/%/.installed: | $(READY)
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --python $(@D)/bin/python $* scikit-learn
	touch $@

.bench/llama/.installed:
	micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge "llama.cpp=*=cpu*"
	touch $@

.bench/actionlint/.installed:
	micromamba create -q -y -p $(CURDIR)/$(@D) -c conda-forge actionlint shellcheck
	touch $@

.bench/$(RELEASE):
	mkdir -p $@.part
	git archive --output $@.tar $(RELEASE) robustkit
	tar -xf $@.tar -C $@.part
	mv $@.part $@
	rm $@.tar

# nltk reads only private, unlinked files, which those of a conda package are not.
.bench/nltk_data:
	micromamba create -q -y -p $(CURDIR)/.bench/conda -c conda-forge --no-deps nltk_data
	mkdir -p $@.part/corpora
	cp -r $(addprefix .bench/conda/lib/nltk_data/corpora/,stopwords wordnet omw-1.4) $@.part/corpora
	chmod -R go-w $@.part
	mv $@.part $@
	rm -r .bench/conda
