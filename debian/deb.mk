# make deb                 Debian packages, in build/deb
# make test-clean-system   builds, installs and tests them on a new Debian 13; needs root and a mirror

DEB_SOURCE := $(BUILD)/deb/source

# Moves packages into a subfolder, so that `apt install ./build/deb/*.deb` leaves them out.
set_aside = cd $(BUILD)/deb && mkdir $(1) && find . -maxdepth 1 -name '$(2)' -exec mv -t $(1) {} +

.PHONY: deb test-clean-system

# dpkg-buildpackage writes into its tree and the folder above, so it is given a copy.
# tools/packages and packages.ok check the build dependencies in its place, so that a compiler
# installed without dpkg is accepted.
deb:
	@tools/packages install build nginx deb
	@$(MAKE) --no-print-directory $(BUILD)/packages.ok
	rm -rf $(BUILD)/deb
	mkdir -p $(DEB_SOURCE)
	cp -R Makefile README.md CHANGELOG.md cli client-lib common conf crypto daemon debian docs \
		loadgen nginx-module proto systemd tools $(DEB_SOURCE)
	cd $(DEB_SOURCE) && env -u MAKELEVEL -u BUILD MAKEFLAGS=--silent \
		dpkg-buildpackage --build=binary --no-sign --no-check-builddeps --jobs=$(JOBS)
	rm -rf $(DEB_SOURCE)
	$(call set_aside,debug,*-dbgsym_*)
	$(call set_aside,experimental,*-cooperative*)
	@ls $(BUILD)/deb/*.deb $(BUILD)/deb/experimental/*.deb

test-clean-system: check-python
	@tools/packages install clean-system
	JOBS=$(JOBS) PYTHON=$(PYTHON) tests/clean-system/run $(BUILD)/deb-debian-13
