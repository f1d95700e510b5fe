// What one row of the board spent its time on, as lines of text.
#pragma once

#include "client/top/board.h"

// Prints its hot functions and then its waits, in at most `lines` lines of `columns`. Headings
// are the lines with no digit or small letter.
void details_print(const struct board *board, const struct board_row *row, size_t lines,
		   size_t columns, FILE *out);
