#include "client/analysis/stack_quality.h"

#include "client/model/stack_text.h"

struct stack_quality stack_quality_of(const struct profile *profile)
{
	const struct model *model = profile->observer.pass->model;
	struct stack_quality quality = { 0 };
	AUTO(array_cleanup) frame_list frames = { 0 };
	ARRAY_FOREACH(&profile->entries, entry) {
		if (entry->state != STATE_RUNNING)
			continue;
		must(stack_expand(model, entry->stack, &frames));
		quality.stacks += entry->count;
		uint8_t end = model->stacks.items[entry->stack].end;
		uint32_t outermost = frames.count ? frames.items[0].function : 0;
		if (end == PROFILERD_STACK_WHOLE)
			quality.whole_stacks += entry->count;
		else
			tally_add(&quality.broken,
				  key_pair(model->functions.items[outermost].file, end),
				  (int64_t)entry->count);

		quality.frames += frames.count * entry->count;
		ARRAY_FOREACH(&frames, frame) {
			const struct function *function = &model->functions.items[frame->function];
			if (function->named)
				quality.named_frames += entry->count;
			else
				tally_add(&quality.unnamed, function->file, (int64_t)entry->count);
		}
	}
	KEYED_SORT(&quality.broken, total);
	KEYED_SORT(&quality.unnamed, total);
	return quality;
}

void stack_quality_deinit(struct stack_quality *quality)
{
	keyed_deinit(&quality->broken);
	keyed_deinit(&quality->unnamed);
}
