# The module with which the tests play the driver of another release.

OTHER_DRIVER_SOURCES := $(wildcard tests/guest/other-driver/* nestedsgx-driver/*.h) \
	nestedsgx-driver/svsm.c $(ABI_HEADER)

.PHONY: other-driver lint-other-driver

guest-tests: other-driver
lint-driver: lint-other-driver

other-driver: setup
	$(call kbuild,other-driver,$(OTHER_DRIVER_SOURCES))
	install -C -D -m 644 -t $(BUILD)/tests $(BUILD)/obj/other-driver/other_driver.ko

lint-other-driver: setup setup-lint
	$(call kbuild,lint-other-driver,$(OTHER_DRIVER_SOURCES),$(KBUILD_LINT))
