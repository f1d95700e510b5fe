# Embeds the dashboard's page in profctl, as the rows of the table in client/web/assets.c.
WEB_ASSETS := $(sort $(wildcard $(addprefix client/web/page/*.,html css js)))
GENERATED_HEADERS += $(BUILD)/generated/web_assets.inc

$(BUILD)/generated/web_assets.inc: $(WEB_ASSETS) client/web/page mk/web.mk
	@mkdir -p $(@D)
	for file in $(WEB_ASSETS); do \
		printf '{ "%s", ""\n' "$${file##*/}" && \
		sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' "$$file" && echo '},' || exit; \
	done >$@
$(BUILD)/objects/client/web/assets.o: $(BUILD)/generated/web_assets.inc
