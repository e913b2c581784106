"""Operations that change sensors, deliveries, trust and approvals."""
