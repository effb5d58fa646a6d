#ifndef BOARD_H
#define BOARD_H

void print(const char *text);
/* Calls `on_tick` from the timer's interrupt, until it returns 0. */
void start_timer(void);
int on_tick(void);

#endif
