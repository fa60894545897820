"""The verbs that `robustkit` exports, and the results that they return."""
