// The paragraph of `profctl why` that says what the waits at one site lead back to.
#pragma once

#include "client/analysis/causes.h"
#include "client/report/view.h"

void explanation_write(struct view *view, struct causes *causes, const struct wait_figures *wait);
