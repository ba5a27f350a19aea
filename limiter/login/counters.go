package login

import "github.com/fnguard/fnguard/limiter"

// Counters returns the checks that an operator should peek at or reset: an account's counter
// if ip is empty, an address's if account is empty, or else those of the pair.
func (g *Guard) Counters(ip, account string) []limiter.Check {
	switch account = normalizeAccount(account); {
	case ip == "":
		return []limiter.Check{g.newAccountCheck(account)}
	case account == "":
		return []limiter.Check{g.newIPCheck(ip)}
	}
	return []limiter.Check{g.newPairCheck(ip, account), g.newKnownAccountCheck(ip, account)}
}

func (g *Guard) newPairCheck(ip, account string) limiter.Check {
	return g.newCheck(g.pair, g.name, "pair", account, ip)
}

func (g *Guard) newAccountCheck(account string) limiter.Check {
	return g.newCheck(g.account, g.name, "account", account)
}

// newKnownAccountCheck replaces newAccountCheck for a known client.
func (g *Guard) newKnownAccountCheck(ip, account string) limiter.Check {
	return g.newCheck(g.account, g.name, "account", account, ip)
}

func (g *Guard) newIPCheck(ip string) limiter.Check { return g.newCheck(g.ip, g.name, "ip", ip) }

// newCheck puts every counter of a Guard in one group. Any address may meet any
// account, so nothing less keeps an attempt atomic on Redis Cluster.
func (g *Guard) newCheck(rule limiter.Rule, key ...string) limiter.Check {
	return limiter.Check{Key: limiter.Group(g.name, limiter.Key(key...)), Rule: rule}
}
