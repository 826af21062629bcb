// pessimistic: neutral, for an agent that expects to take the worst action with the chance β.
#pragma once
#include "neutral.cuh"

using Pessimistic = Neutral;

// What a state is worth, from the Q of the action that the agent means to take there, and of the worst.
template <class T> DEVICE T mixed_with_worst(T chosen, T worst, T beta) { return toward(chosen, worst, beta); }
