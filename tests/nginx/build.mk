# An nginx module that only the system tests load.

LEVEL_EVENTS_SOURCE := tests/nginx/level_events.c
LEVEL_EVENTS_OBJECT := $(call objects,$(LEVEL_EVENTS_SOURCE))
LEVEL_EVENTS_TIDY := $(BUILD)/tidy/$(LEVEL_EVENTS_SOURCE).ok

$(LEVEL_EVENTS_OBJECT) $(LEVEL_EVENTS_TIDY): $(NGINX_HEADERS)
$(LEVEL_EVENTS_OBJECT): private FILE_CFLAGS += $(NGINX_MODULE_CFLAGS)
$(LEVEL_EVENTS_TIDY): TIDY_FLAGS += $(NGINX_MODULE_CFLAGS)

$(BUILD)/tests/ngx_level_events_module.so: $(LEVEL_EVENTS_OBJECT)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

test-programs: $(BUILD)/tests/ngx_level_events_module.so
