// The program's arguments and environment, and the hiding of our variables in it.
#pragma once

namespace tinyprof::agent {

// As the kernel put them on the stack. The environment follows their null.
char** initial_arguments();
// Also before libc has set `environ`.
char** current_environment();

// Gives the program the environment that it would have had. The exec hook puts the variables back for its children.
void hide_variables();

}  // namespace tinyprof::agent
