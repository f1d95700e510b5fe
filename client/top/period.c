#include "client/top/period.h"

void top_figures_observe(struct top_figures *figures, struct pass *pass)
{
	thread_times_observe(&figures->times, pass);
	profile_observe(&figures->profile, pass, PROFILE_CPU);
	waits_observe(&figures->waits, pass);
}

void top_figures_deinit(struct top_figures *figures)
{
	thread_times_deinit(&figures->times);
	profile_deinit(&figures->profile);
	waits_deinit(&figures->waits);
}

void top_period_take(struct top_period *period, struct top_figures *figures, int64_t start,
		     int64_t end)
{
	const struct pass *pass = figures->times.observer.pass;
	top_period_deinit(period);
	*period = (struct top_period){ start, end, { pass->model, pass->selection }, *figures };
	ARRAY_FOREACH(&pass->actors, actor)
		must(ARRAY_PUSH(&period->pass.actors, *actor));
	period->figures.times.observer.pass = &period->pass;
	period->figures.profile.observer.pass = &period->pass;
	period->figures.waits.observer.pass = &period->pass;
	*figures = (struct top_figures){ { figures->times.observer },
					 { figures->profile.observer, PROFILE_CPU },
					 { figures->waits.observer } };
}

void top_period_deinit(struct top_period *period)
{
	top_figures_deinit(&period->figures);
	pass_deinit(&period->pass);
	model_destroy(period->retired_model);
	*period = (struct top_period){ 0 };
}

void top_period_adopt(struct top_period *period, struct model *model)
{
	if (period->pass.model == model)
		period->retired_model = model;
	else
		model_destroy(model);
}
