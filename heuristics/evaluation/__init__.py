"""Building under a policy, and comparing the result with clang's."""
