# Two of the kernels' files are compiled more than once.

MACHINE := $(shell $(CC) -dumpmachine)
KERNEL_OBJ := $(BUILD)/obj/crypto/kernel
IFMA_SOURCES := $(call find_files,crypto/kernel/ifma/*.c)

$(KERNEL_OBJ)/%.o: FILE_CFLAGS += $(if $(SANITIZE),-DKERNEL_ROLLED)

# The floating-point kernel's arithmetic is exact only as it is written. Its files by themselves
# give the plain form, with 22 limbs.
FP_SETS := $(if $(filter x86_64%,$(MACHINE)),avx2 avx512,$(if $(filter aarch64%,$(MACHINE)),neon))
$(KERNEL_OBJ)/fp/%.o: FILE_CFLAGS += -ffp-contract=off $(if $(SANITIZE),-DKERNEL_CHECK_BOUNDS)
$(KERNEL_OBJ)/fp/f%.o: FILE_CFLAGS += -DKERNEL_ROLLED -Wno-psabi

# The object, its source and its flags.
define fp_object
FP_OBJECTS += $(KERNEL_OBJ)/fp/$(1).o
$(KERNEL_OBJ)/fp/$(1).o: crypto/kernel/fp/$(2).c
	@mkdir -p $$(@D)
	$$(COMPILE) $(3) -c $$< -o $$@
endef
fp_header = -DFP_HEADER='"kernel/fp/$(1).h"'
$(foreach limbs,15 33 44,$(eval $(call fp_object,fp_multiply_$(limbs),fp_multiply,-DLIMBS=$(limbs))))
$(foreach set,$(FP_SETS),$(eval $(call fp_object,$(set),fp,$(call fp_header,$(set)))) \
	$(foreach limbs,15 22 33 44,$(eval $(call fp_object,$(set)_multiply_$(limbs),fp_multiply, \
		$(call fp_header,$(set)) -DLIMBS=$(limbs)))))

# The IFMA kernel again, in plain C. Its vectors never leave a file, so their ABI does not matter.
IFMA_IN_C := $(patsubst crypto/kernel/%.c,$(KERNEL_OBJ)/%_c.o,$(IFMA_SOURCES))
$(IFMA_IN_C): $(KERNEL_OBJ)/%_c.o: crypto/kernel/%.c
	@mkdir -p $(@D)
	$(COMPILE) -DIFMA_IN_C -Wno-psabi -c $< -o $@

$(CRYPTO_ARCHIVE): $(FP_OBJECTS) $(IFMA_IN_C)
