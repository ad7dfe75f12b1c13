# Checks that stand in for a board. They take too long for routine CI; docs/device.md says what each needs.
PYTHON_3_10 ?= python3.10

.PHONY: test-arm test-vm test-3.10

# Python 3.11 and 3.13, each on an emulated Cortex-A72 and A53. For 3.10, the wheels must resolve.
test-arm: $(VENV)/.export
	mkdir -p build
	XDG_CONFIG_HOME=$(CURDIR)/build $(BIN)/edgekit bundle --board jetson-orin -o build/jetson-orin.bundle
	$(SUDO) $(BIN)/python -u -m tests.device.on_arm build/arm

test-vm: $(VENV)/.export
	$(SUDO) $(BIN)/python -u -m tests.device.in_vm build/vm
	$(SUDO) $(BIN)/python -u -m tests.device.in_vm build/vm --layout trixie --first-boot-only

# JetPack 6 has this Python.
test-3.10:
	$(MAKE) test PYTHON=$(PYTHON_3_10) VENV=.venv-3.10
