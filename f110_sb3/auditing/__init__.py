"""The work behind `audit`: measuring an attack, and writing its report."""
