CLI_LIBS += $(call libraries,libmicrohttpd)

# For the exporter's tests. Debian's package would also start a server, so it is only unpacked.
.PHONY: promtool
promtool: $(BUILD)/promtool/usr/bin/promtool

$(BUILD)/promtool/usr/bin/promtool:
	mkdir -p $(BUILD)/promtool
	cd $(BUILD)/promtool && apt-get -qq download \
		$$(apt-cache show promtool 2>/dev/null | grep -q ^Version && echo promtool || echo prometheus)
	dpkg-deb --fsys-tarfile $(BUILD)/promtool/*.deb | tar -xm -C $(BUILD)/promtool ./usr/bin/promtool
	rm $(BUILD)/promtool/*.deb

test-programs: $(if $(THOROUGH),$(if $(SANITIZE),,promtool))
