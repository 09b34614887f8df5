"""Matrix factorisation that also learns from which items a user rated."""

from base_models.core.model import Cost
from base_models.core.ratings import Ratings
from base_models.factors.implicit import ImplicitModel


class SVDpp(ImplicitModel):
    """mean + b_u + b_i + q_i . (p_u + sum of y_j over the user's items / sqrt(n_u)).

    From Koren, "Factorization Meets the Neighborhood", 2008. An epoch is linear in the ratings.
    An unseen user or item has zero bias and factors. Memory is `n_factors` numbers per user and twice that
    per item; fitting adds as much again per user and 12 bytes a rating.

    Args:
        implicit_reg: The penalty on each y_j, as a multiple of what `reg` puts on a user with the mean count.
        n_factors, n_epochs, learning_rate, reg: As in `BiasedMF`.
        name, random_state: As in `Model`.
    """

    def cost(self, ratings: Ratings) -> Cost:
        return Cost(
            seconds=(6e-9 + 3.5e-10 * self.n_factors) * (self.n_epochs + 1) * len(ratings),
            memory=14.0 * len(ratings) + 2 * self._factor_bytes(ratings.n_users + ratings.n_items),
        )
