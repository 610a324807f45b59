INSERT INTO projects VALUES (1, 7);
INSERT INTO billing."Invoice" VALUES (1, 3);
